"""Entering an environment: its variables, shells and tasks."""
