"""Joins the workers and the dashboard to the service, which may import neither."""

import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from trtq.service.context import Context, LocalWorkers
from trtq.service.tokens import new_link
from trtq.shared.errors import BadInput
from trtq.shared.model.self_test import SelfTest
from trtq.shared.text import counted
from trtq.workers.host.private_fleet import PrivateFleet, Service

if TYPE_CHECKING:
    from trtq.client.api import Client

_TOKEN = "TRTQ_DASHBOARD_TOKEN"
_WEB_EXTRA = ("cheroot", "flask", "prometheus_client", "werkzeug")


def _has_web_extra() -> bool:
    return all(map(find_spec, _WEB_EXTRA))


def local_workers(context: Context) -> LocalWorkers:
    from trtq.workers.foreground import Foreground

    return Foreground(context)


def self_test(context: Context) -> SelfTest:
    from trtq.service.selftest import running
    from trtq.workers.host.doctor import versions

    return running.self_test(context.settings, context.observer, local_workers, versions())


def up(context: Context, dashboard: bool, slots: int | None) -> list[Service]:
    settings = context.settings.with_slots(slots)
    if dashboard and not _has_web_extra():
        context.observer.message("The dashboard is left out: it needs trtq's web extra.")
        dashboard = False
    fleet = PrivateFleet(settings)
    # A dashboard reads its token only when it starts.
    if (token := os.environ.get(_TOKEN)) and fleet.stop_dashboard_unless(_TOKEN, token):
        context.observer.message("Stopped the dashboard that ran without this token.")
    command = [sys.executable, "-P", "-m", "trtq.client.up_server"] if dashboard else None
    started = fleet.up(context.store, command)
    for worker in context.store.fleet.workers() if slots else ():
        if worker.live and worker.slots != slots:
            context.observer.message(
                f"{worker.name} was running already, and keeps its {counted(worker.slots, 'slot')}. "
                "To change that, trtq down first."
            )
    return [
        each.model_copy(update={"sign_in_url": each.url and new_link(context, each.url)})
        for each in started
    ]


def serve(
    client: "Client",
    host: str,
    port: int,
    token: str | None,
    open: bool,
    ready: Callable[[str], object] | None,
) -> None:
    if not _has_web_extra():
        raise BadInput(
            "the dashboard needs trtq's web extra, which is not installed.",
            "in trtq's checkout, pip install '.[web]'; trtq report works without it",
        )
    from trtq.web import server

    token = token or os.environ.get(_TOKEN) or None
    announce = ready or (lambda url: client.observer.message(f"The dashboard is at {url}"))
    server.serve(client, host, port, token, open, announce)
