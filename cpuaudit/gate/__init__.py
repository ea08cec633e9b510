"""`cpuaudit check`."""
