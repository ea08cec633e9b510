"""Finds the hosts in folders and archives: bundles, sosreports, must-gathers and saved captures."""
