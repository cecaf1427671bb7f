"""The sandbox for builds."""

from envlock.context import Context
from envlock.install.realise import realise
from envlock.install.sandbox_search import strongest_sandbox
from envlock.sandbox.jail import Sandbox


def choose_sandbox(context: Context, may_fetch: bool) -> Sandbox:
    return strongest_sandbox(context, may_fetch, realise)
