"""Steps: their keys, running them, and what they make."""
