"""The kinds of step. Each says what its key is made of, and how it runs."""
