"""Reads a host's own files: on this machine, under a folder, or through a shell."""
