"""Making an environment in the store from its pins, and checking it."""
