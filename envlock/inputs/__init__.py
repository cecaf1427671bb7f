"""The one way to read what is outside envlock, so that each remembered result knows what it came from.

The fast path imports this package. Its modules use only what the interpreter has built in, until
they have to hash a file or ask git.
"""

from envlock.inputs.files import digest, entry, exists, is_file, is_folder, kind, link_target, listing, read, real_path
from envlock.inputs.record import Record, Recording, carried, include, spoil
from envlock.inputs.variables import (
    expand_user,
    expand_variables,
    passed_on,
    variable,
    variables_like,
    watching_variables,
)

__all__ = [
    "Record",
    "Recording",
    "carried",
    "digest",
    "entry",
    "exists",
    "expand_user",
    "expand_variables",
    "include",
    "is_file",
    "is_folder",
    "kind",
    "link_target",
    "listing",
    "passed_on",
    "read",
    "real_path",
    "spoil",
    "variable",
    "variables_like",
    "watching_variables",
]
