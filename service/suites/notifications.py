"""Posts a suite's result. The URL is a secret, so no message here holds any part of it."""

import json
import os
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from trtq.service.context import Context
from trtq.service.decisions.suite.result import SuiteResult
from trtq.service.observer import Observer
from trtq.service.rounds.evidence import tally
from trtq.shared.errors import BadInput
from trtq.shared.text import lines, shown
from trtq.shared.values import Json

WEBHOOK_ON = ("always", "regression")
URL_VARIABLE, ON_VARIABLE = "TRTQ_WEBHOOK_URL", "TRTQ_WEBHOOK_ON"
_TIMEOUT_SECONDS = 10
_MOST_CELLS = 20


class _NoRedirects(HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and report success."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    url: str | None = field(repr=False)
    on: str = "always"
    """`regression` posts nothing for cells that lack only a verdict on their time."""

    def __post_init__(self) -> None:
        if self.url:
            _check_url(self.url)
        if self.on not in WEBHOOK_ON:
            raise BadInput(f"a webhook cannot be sent on '{self.on}'.", "always, or regression")

    @classmethod
    def from_environment(cls) -> "Webhook":
        return cls(os.environ.get(URL_VARIABLE), os.environ.get(ON_VARIABLE) or cls.on)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        usable = usable and "@" not in parts.netloc
    except ValueError:
        usable = False
    if not usable or not url.isascii() or not url.isprintable() or " " in url:
        raise BadInput(
            "the webhook is not a URL that trtq can post to.",
            "give https://HOST/PATH, percent-encoded, with no user name",
        )


def notify_result(context: Context, webhook: Webhook, result: SuiteResult) -> None:
    always = webhook.on == "always"
    alarming = [cell for cell in result.failing if always or not cell.is_excusable]
    worst = alarming[:_MOST_CELLS]
    if not (always or worst):
        return
    link = context.settings.link_to_run(result.id)
    text = lines(
        f"Suite {result.title}, run {result.id[:8]}: {tally(result.counts)}.",
        *(f"{cell.name}: {cell.verdict}. {cell.reason}" for cell in worst),
        link or f"trtq show {result.id[:8]}",
    )
    details = {
        "id": result.id,
        "url": link,
        "suite": result.name,
        **result.model_dump(include={"trial", "commit", "tags"}),
        "exit_code": result.exit_code,
        "counts": result.counts,
        "cells": [cell.model_dump(mode="json", exclude={"comparison"}) for cell in worst],
    }
    notify(context.observer, webhook.url, text, details)


def notify(observer: Observer, url: str | None, text: str, details: Json) -> None:
    """A failure is reported, and does not change the verdict."""
    if not url:
        return
    # Chat services read these three as markup, such as <!channel>.
    text = shown(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": text, **details}).encode()
    request = Request(url, body, {"Content-Type": "application/json", "User-Agent": "trtq"})
    try:
        build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        observer.message(f"The webhook was not delivered: it answered HTTP {error.code}.")
    except (OSError, HTTPException, ValueError) as error:
        cause = type(getattr(error, "reason", error)).__name__
        observer.message(f"The webhook was not delivered: {cause}. Check its URL and the network.")
