"""Running a command confined."""
