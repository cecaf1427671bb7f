"""The lock: its model, its text, and whether it is current."""
