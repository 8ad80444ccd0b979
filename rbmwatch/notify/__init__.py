"""Delivering alerts and states to where people and programs read them."""
