"""Boltzmann machines: their energy, training and sampling. They know nothing of sensors or time."""
