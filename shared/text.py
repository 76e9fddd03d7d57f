"""Makes text from users, models and libraries safe to store and to print."""

import re
from collections.abc import Iterable

_URL_PASSWORD = re.compile(r"(://[^\s:/]*:)\S*@")
_QUERY_SECRET = re.compile(r"(?i)([?&][\w-]*(?:password|secret|token|key)[\w-]*=)[^\s&]+")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def redact(text: str) -> str:
    """Hides the password of every URL in `text`."""
    if "://" not in text:
        return text
    return _QUERY_SECRET.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def printable(text: str) -> str:
    """Spells out what a terminal would obey, or what PostgreSQL would refuse to store."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(names: Iterable[str], most: int = 12) -> str:
    listed = [f"'{name}'" for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
