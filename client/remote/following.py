"""Follows a run on a server, and tells the observer what a local wait would."""

import time

from trtq.client.remote.connection import OUTAGE_SECONDS, Connection
from trtq.service.observer import Observer
from trtq.service.waiting import RunProgress, WaitTimeout
from trtq.shared.api.messages import LONGEST_POLL_SECONDS
from trtq.shared.errors import SchemaMismatch, Unreachable

_SHORTEST_TURN_SECONDS = 0.1
_QUIET_TURN_SECONDS = 1
_ANSWER_SECONDS = 30


def follow(
    connection: Connection, observer: Observer, path_id: str, timeout: float | None, after: int
) -> str:
    """Returns the whole id of the run or job once it has ended."""
    started = answered = time.monotonic()
    warned: set[str] = set()
    seen = ""
    try:
        while True:
            asked = time.monotonic()
            left = LONGEST_POLL_SECONDS if timeout is None else max(started + timeout - asked, 0)
            wait = min(left, LONGEST_POLL_SECONDS)
            query = {"after": after, "log": observer.wants_log, "seen": seen, "wait": wait}
            try:
                reply = connection.ask(
                    "GET", f"/runs/{path_id}/progress", query, timeout=wait + _ANSWER_SECONDS
                )
            except Unreachable as error:
                # The server is there, but its database may be on its way back.
                brief = seen and time.monotonic() - answered < OUTAGE_SECONDS
                if isinstance(error, SchemaMismatch) or not brief:
                    raise
                time.sleep(_QUIET_TURN_SECONDS)
                continue
            now, answered = RunProgress.model_validate(reply["result"]), time.monotonic()
            path_id = now.id  # `last` may soon be another run.
            now.tell(observer, warned)
            if now.ended:
                return now.id
            after = now.lines[-1].seq if now.lines else after
            if timeout is not None and answered - started >= timeout:
                raise WaitTimeout(
                    f"still not done after {timeout:g} s.", f"trtq wait {now.run_id[:8]}"
                )
            # A server with too many followers answers at once, with nothing new.
            quiet, seen = now.state == seen and not now.lines, now.state
            turn = _QUIET_TURN_SECONDS if quiet else _SHORTEST_TURN_SECONDS
            time.sleep(max(min(turn, wait) - (answered - asked), 0))
    finally:
        observer.activity(None)
