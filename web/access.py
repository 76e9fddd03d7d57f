"""Who is calling, and whether the route is theirs to call.

A view that only reads needs the role `read`, and any other needs `admin`, unless `@needs` says
otherwise. Inside a view, `caller()` is who is asking, and `acting()` does things in their name.
"""

import hmac
import ipaddress
import re
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from flask import current_app, g, redirect, request
from werkzeug import Response

from trtq.service import tokens
from trtq.service.context import Context
from trtq.service.observer import Observer
from trtq.shared.errors import NotAllowed, NotSignedIn, TrtqError
from trtq.shared.model.access import Caller, Role

MOST_FAILURES = 20
WINDOW_SECONDS = 60
_READING = ("GET", "HEAD", "OPTIONS")
VISITOR = Caller(name=tokens.VISITOR, role=Role.READ)
_GET_A_TOKEN = "ask an admin for a token: trtq token add NAME --role ROLE"

View = TypeVar("View", bound=Callable[..., Any])


def needs(role: Role | None) -> Callable[[View], View]:
    """Declares the least role that may call a view. None opens it to all."""

    def declare(view: View) -> View:
        vars(view)["role"] = role
        return view

    return declare


def role_of(view: object, method: str) -> Role | None:
    role: Role | None = getattr(view, "role", Role.READ if method in _READING else Role.ADMIN)
    return role


def caller() -> Caller:
    """A visitor where no token was accepted, as on an error page."""
    found: Caller = g.get("caller", VISITOR)
    return found


def acting(observer: Observer | None = None) -> Context:
    """The context in which the service acts for this request's caller."""
    gate: Gate = current_app.extensions["gate"]
    return gate.context.for_caller(caller(), observer)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def cookie_name() -> str:
    """A browser keeps one set of cookies for all ports of a host, so the name holds the port."""
    return "trtq_" + re.sub(r"\W", "_", request.host)


def with_cookie(response: Response, secret: str) -> Response:
    # A cookie that a proxy received over HTTPS must not go back over plain HTTP.
    secure = request.is_secure or (request.origin or "").startswith("https:")
    cookie = tokens.cookie_for(secret)
    response.set_cookie(cookie_name(), cookie, httponly=True, samesite="Lax", secure=secure)
    return response


def way_back() -> str:
    """Where to go once signed in. It is always a page of this site."""
    here = request.full_path.removesuffix("?")
    if request.method != "GET":  # A button cannot be pressed again, so go to the page that has it.
        here = re.sub(r"^https?://[^/]*", "", request.referrer or "")
    wanted = request.values.get("next", "/") if request.endpoint == "sign_in" else here
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) and "token=" not in wanted else "/"


class TooManyFailures(TrtqError):
    kind = "too_many_failures"
    http_status = 429


class FailedLogins:
    """Slows down guessing. It counts different tokens, since a stale cookie comes each second."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failed_at: dict[tuple[str, int], float] = {}

    def add(self, address: str, guess: str) -> None:
        with self._lock:
            self._failed_at[address, hash(guess)] = time.monotonic()

    def refuse_if_too_many(self, address: str) -> None:
        oldest = time.monotonic() - WINDOW_SECONDS
        with self._lock:
            self._failed_at = {key: at for key, at in self._failed_at.items() if at > oldest}
            failures = sum(origin == address for origin, _ in self._failed_at)
        if failures >= MOST_FAILURES:
            raise TooManyFailures(
                f"{MOST_FAILURES} wrong tokens came from this address within {WINDOW_SECONDS} s.",
                "check the token, and wait a minute",
            )


class Gate:
    def __init__(
        self, context: Context, dashboard_token: str | None, open: bool, loopback: bool
    ) -> None:
        """`open` lets anyone read. `loopback` says that no other machine can connect."""
        self.context, self._open, self._loopback = context, open, loopback
        # Whoever follows a sign-in link gets this token, so there is one even if none was chosen.
        self._dashboard = dashboard_token or secrets.token_hex(32)
        self._failures = FailedLogins()

    def admit(self) -> Response | None:
        """Raises to refuse. Returns a response only to turn a token in the URL into a cookie."""
        bearer = _bearer_token()
        # A browser adds its cookie to any site's request, but never a Bearer token.
        if request.method not in _READING and not bearer:
            _refuse_other_sites(has_cookie=cookie_name() in request.cookies)
        view = current_app.view_functions.get(request.endpoint or "")
        role = role_of(view, request.method) if view else Role.READ
        if role is None or request.endpoint == "static":
            return None
        if (given := request.args.get("token")) and self._signs_in(given):
            rest = urlencode([p for p in request.args.items(multi=True) if p[0] != "token"])
            path = request.path if request.url_rule else "/"
            return with_cookie(redirect(f"{path}?{rest}" if rest else path, 303), self._dashboard)
        g.caller = self._caller(bearer, role)
        # Not the route: whoever typed a command never saw it, and it may be only a step on the way.
        caller().require(role, "this")
        return None

    def _signs_in(self, given: str) -> bool:
        """URLs end up in logs and histories, so a named token does not work in one."""
        try:
            return tokens.use_link(self.context, given) or (
                self.identify(tokens.cookie_for(given)).name == tokens.DASHBOARD
            )
        except NotSignedIn:
            return False

    def _caller(self, bearer: str, role: Role) -> Caller:
        may_visit = self._open and role is Role.READ
        if presented := tokens.cookie_for(bearer) if bearer else request.cookies.get(cookie_name()):
            try:
                return self.identify(presented)
            except NotSignedIn:
                # An open page ignores a stale cookie. A program should learn that its token is dead.
                if bearer or not may_visit:
                    raise
        if not may_visit:
            raise NotSignedIn(
                "this needs a token.", "sign in, or send the header Authorization: Bearer TOKEN"
            )
        if self._loopback:
            _refuse_other_names()
        return VISITOR

    def identify(self, cookie: str) -> Caller:
        """Takes a token in the form that a cookie has."""
        address = request.remote_addr or ""
        # These cannot be guessed, so a neighbour's failures need not shut their holders out.
        if token := tokens.find(self.context, cookie):
            if token.expired:
                raise NotSignedIn(
                    f"the token '{token.name}' expired on {token.expires_at:%Y-%m-%d %H:%M} UTC.",
                    _GET_A_TOKEN,
                )
            return Caller(name=token.name, role=token.role)
        self._failures.refuse_if_too_many(address)
        own = tokens.cookie_for(self._dashboard)
        if hmac.compare_digest(cookie.encode(errors="replace"), own.encode()):
            return Caller(name=tokens.DASHBOARD, role=Role.READ)
        self._failures.add(address, cookie)
        raise NotSignedIn("the token is wrong, or has been removed.", _GET_A_TOKEN)


def _bearer_token() -> str:
    # Werkzeug would read a token with a = in it as parameters.
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _refuse_other_sites(has_cookie: bool) -> None:
    """Browsers say which site made a request, in headers that no page can set."""
    if site := request.headers.get("Sec-Fetch-Site"):
        ours = site == "same-origin"
    elif request.origin:
        ours = request.origin.partition("://")[2] == request.headers.get("Host")
    else:
        ours = not has_cookie
    if not ours:
        raise NotAllowed(
            "this request did not come from one of trtq's own pages, so nothing was changed.",
            "use the page's own button; programs send the header Authorization: Bearer TOKEN",
        )


def _refuse_other_names() -> None:
    """Any web page can point a name of its own at 127.0.0.1 and have the browser read from it."""
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        raise NotAllowed(
            "without a token, the dashboard answers only as localhost or 127.0.0.1.",
            "open it under that name, or sign in",
        )
