"""When a cron expression is next due.

Celery's crontab is not used: it wants both the day of the month and of the week to match, where
cron takes either.
"""

import re
from datetime import UTC, datetime, time, timedelta
from itertools import product
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from trtq.shared.errors import BadInput

_HINT = 'minute hour day month weekday, such as "0 2 * * *" for 02:00 every day'
_NICKNAMES = {
    "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *",
}  # fmt: skip
_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("weekday", 0, 7, "sun mon tue wed thu fri sat"),
)
# The longest wait for a 29th of February.
_MOST_DAYS = 8 * 366


def next_due(expression: str, timezone: str, after: datetime) -> datetime:
    """A time that the clocks skip is due an hour later, and one that they repeat is due once."""
    fields = _NICKNAMES.get(expression.strip(), expression).lower().split()
    if len(fields) != len(_FIELDS):
        raise BadInput(f"'{expression}' is not a cron expression of five fields.", _HINT)
    minutes, hours, days, months, weekdays = (
        _values(text, *field) for text, field in zip(fields, _FIELDS, strict=True)
    )
    weekdays = {number % 7 for number in weekdays}
    matches = all if fields[2].startswith("*") or fields[4].startswith("*") else any
    zone = _zone(timezone)
    for offset in range(_MOST_DAYS):
        day = after.astimezone(zone).date() + timedelta(offset)
        if day.month in months and matches([day.day in days, day.isoweekday() % 7 in weekdays]):
            times = (
                datetime.combine(day, time(hour, minute), zone).astimezone(UTC)
                for hour, minute in product(hours, minutes)
            )
            if due := min((moment for moment in times if moment > after), default=None):
                return due
    raise BadInput(f"'{expression}' is never due.", "choose a day that the month has")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"there is no time zone '{name}'.", "UTC, or such as Europe/Paris") from None


def _values(text: str, field: str, low: int, high: int, names: str) -> set[int]:
    numbered = text.replace("-sun", "-7") if field == "weekday" else text
    for number, name in enumerate(names.split(), low):
        numbered = numbered.replace(name, str(number))
    values: set[int] = set()
    for part in numbered.split(","):
        match = re.fullmatch(r"(?:\*|([0-9]{1,2})(?:-([0-9]{1,2}))?)(?:/([1-9][0-9]?))?", part)
        first = int(match[1] or low) if match else -1
        last = int(match[2] or (first if match[1] and not match[3] else high)) if match else -1
        if not match or not low <= first <= last <= high:
            raise BadInput(f"the {field} '{text}' is not within {low} to {high}.", _HINT)
        values.update(range(first, last + 1, int(match[3] or 1)))
    return values
