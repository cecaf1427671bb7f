"""The `envlock` command. Entering an unchanged project never loads the rest of the program."""

import sys

from envlock.cli.fast import enter_if_stamped


def main() -> None:
    arguments = sys.argv[1:]
    enter_if_stamped(arguments)
    from envlock.cli.main import run

    run(arguments)


if __name__ == "__main__":
    main()
