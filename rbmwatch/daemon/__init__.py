"""The running service: one loop that wires the broker, the engine, the trainer and the web server together."""
