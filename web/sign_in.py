"""A browser signs in with a token, and then holds a cookie until it signs out or closes."""

import re
from collections.abc import Callable

from flask import Flask, redirect, request
from werkzeug import Response

from trtq.service.tokens import cookie_for
from trtq.web.access import Gate, cookie_name, needs, with_cookie


def way_back() -> str:
    """Where to go once signed in. It is always a page of this site."""
    here = request.full_path.removesuffix("?") if request.method == "GET" else "/"
    wanted = request.values.get("next", "/") if request.endpoint == "sign_in" else here
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) and "token=" not in wanted else "/"


def add_routes(app: Flask, gate: Gate, render: Callable[..., str]) -> None:
    @app.route("/sign-in", methods=["GET", "POST"])
    @needs(None)
    def sign_in() -> Response | str:
        if request.method != "POST":
            return render("sign_in.html", problem=None, next=way_back())
        secret = request.form.get("token", "").strip()
        gate.identify(cookie_for(secret))
        return with_cookie(redirect(way_back(), 303), secret)

    @app.post("/sign-out")
    @needs(None)
    def sign_out() -> Response:
        response = redirect("/", 303)
        response.delete_cookie(cookie_name())
        return response
