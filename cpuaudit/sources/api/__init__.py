"""Three ways to the Kubernetes API: the Python client, a host's own kubectl, and saved listings."""
