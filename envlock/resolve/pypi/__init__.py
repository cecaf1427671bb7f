"""Searching for PyPI packages, together with the conda packages that may supply them."""
