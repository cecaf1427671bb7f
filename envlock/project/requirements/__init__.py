"""Conda and PyPI requirements, as text and parsed."""
