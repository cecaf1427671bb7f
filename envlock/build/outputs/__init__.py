"""Packing steps' files as wheels and conda packages, and delivering them to dist/."""
