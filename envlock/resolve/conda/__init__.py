"""Solving for conda packages."""
