"""The sandbox for builds."""

from envlock.context import Context
from envlock.install.probe_sandboxes import strongest_sandbox
from envlock.install.realise import realise
from envlock.sandbox.jail import Sandbox


def choose_sandbox(context: Context, may_fetch: bool) -> Sandbox:
    return strongest_sandbox(context, may_fetch, realise)
