"""`exclude-newer`: a date, a moment, or an age."""

import re
from datetime import UTC, date, datetime, time, timedelta

from envlock.base.errors import EnvlockError

_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def cutoff_text(value: object) -> str | None:
    if value is None:
        return None
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    cutoff(text)
    return text


def cutoff(text: str) -> datetime:
    """The last moment that counts. A bare date includes that whole day, in UTC."""
    try:
        if age := re.fullmatch(r"(\d+) ?(h|hours?|d|days?|w|weeks?)", text):
            count, unit = age.groups()
            return datetime.now(UTC) - int(count) * _UNITS[unit[0]]
        if len(text) <= len("2025-01-31"):
            return datetime.combine(date.fromisoformat(text), time.max, UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        hint = 'write "2025-01-31", "2025-01-31T12:00:00Z" or an age such as "7d"'
        raise EnvlockError(f"workspace.exclude-newer: {text!r} is not a date", hint) from None
