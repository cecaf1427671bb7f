"""Source code from archives, git and the project itself."""
