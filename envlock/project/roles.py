"""What a locked environment is for. A lock spells the role into the name, as in `step:core:py312`."""

from enum import StrEnum


class Role(StrEnum):
    USER = ""  # One that people enter. Its name has no colon.
    STEP = "step"
    IMPORT_CHECK = "import"
    WHEEL = "wheel"  # A cell with the project in it, for a [build-system].
    TEST = "test"  # A wheel's own needs, and those of its tests.
    CROSS = "cross"  # It compiles for another platform.
    TOOL = "tool"  # A program that serves many builds, and changes nothing that they make.
    SOURCE_BUILD = "build"  # It builds a source package for another environment.


def environment_name(role: Role, *parts: str) -> str:
    return ":".join([role, *filter(None, parts)])


def role_of(name: str) -> Role:
    prefix, colon, _ = name.partition(":")
    return Role(prefix) if colon and prefix in set(Role) else Role.USER


def name_within_role(name: str) -> str:
    """Such as `py312`, for `wheel:py312`."""
    return name.partition(":")[2]


def packages_being_built(name: str) -> list[str]:
    """The source package that an environment builds, then the one whose build needs that, and so on."""
    packages = []
    while role_of(name) is Role.SOURCE_BUILD:
        rest = name.removeprefix(f"{Role.SOURCE_BUILD}:")
        name, _, package = rest.rpartition(":")
        packages.append(package)
    return packages
