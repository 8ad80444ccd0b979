"""The status page, its API, the metrics and the health endpoints. Only the daemon's loop changes state."""
