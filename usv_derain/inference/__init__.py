"""Graphs built from the networks, and the backends that run them."""
