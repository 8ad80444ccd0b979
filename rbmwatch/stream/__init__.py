"""Samples to readings, and whether an asset is still heard."""
