"""Who may see the dashboard: this machine, or whoever has the token."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlencode, urlsplit

from flask import Request, redirect
from werkzeug import Response
from werkzeug.exceptions import Forbidden, Unauthorized

_COOKIE = "trtq_dashboard"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _digest(text: str) -> str:
    return hashlib.sha256(b"trtq dashboard\0" + text.encode(errors="replace")).hexdigest()


def admit(request: Request, token: str | None) -> Response | None:
    """Raises to refuse. Returns a response only to move the token from the URL into a cookie."""
    if token is None:
        # Any web page can point a name of its own at 127.0.0.1 and have the browser read from it.
        try:
            name = urlsplit(f"//{request.host}").hostname or ""
        except ValueError:
            name = ""
        if not is_loopback(name):
            raise Forbidden(
                "Without a token, the dashboard answers only as localhost or 127.0.0.1. "
                "Open it under that name, or start it with --token."
            )
        return None
    expected, header = _digest(token), request.authorization
    if hmac.compare_digest(_digest(request.args.get("token", "")), expected):
        rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        path = request.path if request.url_rule else "/"
        response = redirect(f"{path}?{rest}" if rest else path, 303)
        response.set_cookie(
            _COOKIE, expected, httponly=True, samesite="Lax", secure=request.is_secure
        )
        return response
    presented = _digest((header.token or header.password or "") if header else "")
    cookie = request.cookies.get(_COOKIE, "").encode(errors="replace")
    if hmac.compare_digest(presented, expected) or hmac.compare_digest(cookie, expected.encode()):
        return None
    raise Unauthorized(
        "This dashboard needs its token: give it as the password, with any user name. "
        "Programs send the header Authorization: Bearer TOKEN."
    )
