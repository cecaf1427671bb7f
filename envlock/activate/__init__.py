"""Entering an environment: its variables, shells and tasks."""


def failure(message: str, hint: str) -> Exception:
    """An `EnvlockError` for the fast path, which cannot afford that module's imports until something fails."""
    from envlock.base.errors import EnvlockError

    return EnvlockError(message, hint)
