"""The version of the engine's numbers, kept apart so that planning need not load Numba."""

ALGORITHM = 1
"""Raise it when a change moves any feature's value."""
