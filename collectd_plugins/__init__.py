"""The collectd adapter, its sample configuration, and the alert rules for Prometheus."""
