"""`cpuaudit plan`: what some manifests or settings would do to hosts. plan.py has the steps."""
