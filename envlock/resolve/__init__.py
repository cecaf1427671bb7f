"""Turning requests into pins."""
