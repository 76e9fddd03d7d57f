"""Starts suites when they are due. The schedules, and the turns that were taken, are in SQL."""

import threading

from trtq.service.context import Context
from trtq.service.suites import schedules
from trtq.service.suites.notifications import Webhook
from trtq.shared.errors import SchemaMismatch, TrtqError
from trtq.shared.text import counted, redact
from trtq.workers.signals import stop_requests

_TICK_SECONDS = 2


def serve(context: Context, webhook: Webhook) -> None:
    """Runs until SIGTERM or Ctrl-C, then finishes the turn in hand. Any number may run at once."""
    stopping, last_problem = threading.Event(), ""
    with stop_requests(stopping.set):
        watched = context.store.schedules.list()
        context.observer.message(f"Watching {counted(len(watched), 'schedule')}.")
        while not stopping.is_set():
            try:
                schedules.tick(context, webhook)
                last_problem = ""
            except SchemaMismatch:
                raise
            except TrtqError as error:
                if error.message != last_problem:
                    context.observer.message(f"Will try again: {redact(error.message)}")
                last_problem = error.message
            stopping.wait(_TICK_SECONDS)
    context.observer.message("Stopped.")
