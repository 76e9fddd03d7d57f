"""Sends requests to `trtq serve`, repeats those that may be repeated, and raises its errors."""

import json
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import httpx2 as httpx

from trtq.shared import VERSION
from trtq.shared.api.messages import IDEMPOTENCY_KEY, ErrorReply, as_lines
from trtq.shared.api.operations import PREFIX
from trtq.shared.errors import BadInput, NotSignedIn, TrtqError, Unreachable
from trtq.shared.text import redact
from trtq.shared.values import Json

T = TypeVar("T")
OUTAGE_SECONDS = 120
"""How long a server that has answered before may be away."""
_FIRST_CONTACT_SECONDS = 2
# The server reads a whole data set, or stores a whole model, before it answers.
_PATIENT = httpx.Timeout(3600, connect=5, write=120)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)
_PROXY_WITHOUT_SERVER = (502, 503, 504)


class Connection:
    def __init__(self, url: str, token: str | None, tell: Callable[[str], None]) -> None:
        self.url, self.tell = _checked(url), tell
        self._has_token, self._has_answered = bool(token), False
        headers = {"User-Agent": f"trtq/{VERSION}"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise BadInput(
                    "TRTQ_TOKEN holds characters that no token has.",
                    "set it to just what trtq token add printed",
                )
            headers["Authorization"] = f"Bearer {token}"
        self._http = httpx.Client(base_url=self.url + PREFIX, headers=headers, timeout=_PATIENT)

    def close(self) -> None:
        self._http.close()

    def ask(
        self,
        method: str,
        path: str,
        arguments: Json | None = None,
        *,
        key: str | None = None,
        harmless: bool = False,
        timeout: float | None = None,
    ) -> Json:
        """Gives the reply, and passes on its messages. A `harmless` request may be sent twice."""
        request: Json = {"headers": {IDEMPOTENCY_KEY: key} if key else {}}
        if method == "POST":
            request["content"] = json.dumps(arguments or {}).encode()
            request["headers"]["Content-Type"] = "application/json"
        else:
            request["params"] = arguments
        if timeout is not None:
            request["timeout"] = httpx.Timeout(timeout, connect=5)

        def once() -> Json:
            with self.open(method, path, **request) as response:
                with suppress(ValueError, TypeError):
                    if "result" in (document := json.loads(response.read())):
                        return dict(document)
                raise self._not_trtq("something else than its JSON")

        reply = self.persist(once, repeatable=harmless or bool(key) or method == "GET")
        for text in reply.get("messages", ()):
            self.tell(as_lines(text))
        return reply

    def persist(
        self, attempt: Callable[[], T], repeatable: bool = True, progress: Callable[[], int] = int
    ) -> T:
        """Tries until the server answers, or has been away for too long.

        An attempt that raises `progress` shows that the server was back, so the wait starts anew.
        """
        away_since, pause = None, 0.05
        while True:
            before = progress()
            try:
                return attempt()
            except httpx.TransportError as error:
                if not (repeatable or isinstance(error, _NOT_SENT)):
                    raise self.lost(error, " What was asked may have been done.") from None
                patience = OUTAGE_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS
                if away_since is None and self._has_answered:
                    self.tell(f"The server does not answer. Trying for {patience} s.")
                if away_since is None or progress() > before:
                    away_since, pause = time.monotonic(), 0.05
                if time.monotonic() - away_since > patience:
                    raise self.lost(error) from None
                time.sleep(pause := min(2 * pause, 1))

    def open(self, method: str, path: str, **request: Any) -> closing[httpx.Response]:
        """Gives a successful response, whose body is still to be read, for a `with` block."""
        try:
            prepared = self._http.build_request(method, path, **request)
        except (UnicodeError, httpx.InvalidURL) as error:
            raise BadInput(f"that cannot be put in a URL: {error}.", "check the text") from None
        response = self._http.send(prepared, stream=True)
        if not response.is_success:
            with closing(response):
                raise self._error(response)
        self._has_answered = True
        return closing(response)

    def lost(self, error: Exception, more: str = "") -> Unreachable:
        reason = str(error).rstrip(".") or "it does not answer"
        return Unreachable(
            redact(f"cannot use the server {self.url}: {reason}.{more}"),
            "check that trtq serve is running, and that TRTQ_SERVER_URL is right",
        )

    def _error(self, response: httpx.Response) -> Exception:
        try:
            refusal = ErrorReply.model_validate(json.loads(response.read()))
        except ValueError:
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            if response.status_code in _PROXY_WITHOUT_SERVER:
                return httpx.TransportError(f"a proxy answers {status}")
            leads = response.headers.get("Location")
            return self._not_trtq(f"{status}, which leads to {leads}" if leads else status)
        self._has_answered = True
        for text in refusal.messages:
            self.tell(as_lines(text))
        error = refusal.error.as_error()
        if isinstance(error, NotSignedIn) and not self._has_token:
            error.hint = "trtq login, or set TRTQ_TOKEN to one from an admin's trtq token add"
        return error

    def _not_trtq(self, answer: str) -> TrtqError:
        return Unreachable(
            redact(f"{self.url} does not serve trtq's API: it answers with {answer}."),
            "set TRTQ_SERVER_URL to the address that trtq serve prints, and check any proxy's limits",
        )


def _checked(url: str) -> str:
    with suppress(ValueError, httpx.InvalidURL):
        parts = httpx.URL(url := url.strip().rstrip("/").removesuffix(PREFIX))
        extras = parts.userinfo or parts.query or parts.fragment
        is_port = parts.port is None or 0 < parts.port < 65536
        if parts.scheme in ("http", "https") and parts.host and is_port and not extras:
            return url
    raise BadInput(
        "TRTQ_SERVER_URL is not the address of a server.",
        "give https://HOST or http://HOST:PORT, and the token in TRTQ_TOKEN",
    )
