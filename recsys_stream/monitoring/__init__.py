"""The status, alerts, metrics and experiment reports of a running system."""
