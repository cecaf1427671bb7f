"""Reproducible environments, locks and builds for Python x GPU matrices."""

__version__ = "0.1.0"
