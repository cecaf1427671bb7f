"""The manifest as it is written: its tables, their checks, and editing it."""
