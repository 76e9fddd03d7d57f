"""Slows down the guessing of tokens."""

import threading
import time

from trtq.shared.errors import TrtqError

MOST_FAILURES = 20
WINDOW_SECONDS = 60
_MOST_ADDRESSES = 10_000


class TooManyFailures(TrtqError):
    kind = "too_many_failures"
    http_status = 429


class FailedLogins:
    """Counts different wrong tokens, since a page with a stale cookie repeats one each second."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_address: dict[str, dict[int, float]] = {}

    def _recent(self, address: str) -> dict[int, float]:
        oldest = time.monotonic() - WINDOW_SECONDS
        return {guess: at for guess, at in self._by_address.get(address, {}).items() if at > oldest}

    def add(self, address: str, guess: str) -> None:
        with self._lock:
            recent = self._recent(address) | {hash(guess): time.monotonic()}
            self._by_address.pop(address, None)
            self._by_address[address] = recent
            if len(self._by_address) > _MOST_ADDRESSES:
                del self._by_address[next(iter(self._by_address))]

    def refuse_if_too_many(self, address: str) -> None:
        with self._lock:
            failures = len(self._recent(address))
        if failures >= MOST_FAILURES:
            raise TooManyFailures(
                f"{MOST_FAILURES} wrong tokens came from this address within {WINDOW_SECONDS} s.",
                "check the token, and wait a minute",
            )
