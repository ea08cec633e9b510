"""`who --pod`: a checklist of all that could disturb a pod. checklist.py puts its lines together."""
