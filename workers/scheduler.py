"""Celery beat, with the schedules and the turns that were taken kept in SQL."""

import logging
from typing import Any

from celery import Celery, beat

from trtq.service.context import Context
from trtq.service.suites import schedules
from trtq.service.suites.notifications import Webhook
from trtq.shared.errors import SchemaMismatch, TrtqError
from trtq.shared.text import counted, redact
from trtq.workers.signals import stop_requests

_TICK_SECONDS = 2


def serve(context: Context, webhook: Webhook) -> None:
    """Runs until SIGTERM or Ctrl-C, then finishes the turn in hand. Any number may run at once."""

    class SqlScheduler(beat.Scheduler):  # type: ignore[misc]
        last_problem = ""

        def setup_schedule(self) -> None:
            pass

        def tick(self, *_: Any, **__: Any) -> float:
            try:
                schedules.tick(context, webhook)
                self.last_problem = ""
            except SchemaMismatch:
                raise
            except TrtqError as error:
                if error.message != self.last_problem:
                    context.observer.message(f"Will try again: {redact(error.message)}")
                self.last_problem = error.message
            return _TICK_SECONDS

    logging.getLogger("celery.beat").setLevel(logging.WARNING)
    app = Celery("trtq-beat", set_as_current=False, fixups=[])
    service = beat.Service(app, max_interval=_TICK_SECONDS, scheduler_cls=SqlScheduler)
    with stop_requests(service.stop):
        watched = context.store.schedules.list()
        context.observer.message(f"Watching {counted(len(watched), 'schedule')}.")
        service.start()
    context.observer.message("Stopped.")
