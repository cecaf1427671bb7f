"""The manifest: finding, reading, expanding and editing it."""
