"""What stands between a build and its locked compilers."""
