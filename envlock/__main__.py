"""`python -m envlock`."""

from envlock.cli.fast import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
