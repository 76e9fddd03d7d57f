"""The dashboard's application: access, headers, errors, health and metrics."""

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import HTTPException

from trtq.shared.errors import BadInput, NotFound, TrtqError
from trtq.storage.overview import Overview
from trtq.storage.store import Store
from trtq.web.access import admit
from trtq.web.metrics import Metrics
from trtq.web.pages import Pages
from trtq.web.rendering import STATIC

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_EXPLANATIONS = {404: "There is no such page.", 405: "The dashboard only reads."}


def create_app(store: Store, token: str | None = None) -> Flask:
    app = Flask("trtq", static_folder=STATIC, root_path=str(STATIC.parent))
    pages = Pages(store)
    metrics = Metrics(store)
    for rule, view in pages.routes().items():
        app.add_url_rule(rule, view_func=view)

    @app.get("/healthz")
    def health() -> tuple[dict[str, str], int]:
        try:
            Overview(store.database).ping()
        except TrtqError:
            return {"status": "the database does not answer"}, 503
        return {"status": "ok"}, 200

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.text(), content_type=CONTENT_TYPE_LATEST)

    @app.before_request
    def check_access() -> AnyResponse | None:
        return None if request.endpoint in ("health", "static") else admit(request, token)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = 'Basic realm="trtq", charset="UTF-8"'
        return response

    @app.errorhandler(TrtqError)
    def explain(error: TrtqError) -> tuple[str, int]:
        code = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 503
        return pages.render("error.html", code=code, message=error.message, hint=error.hint), code

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[str, int]:
        code = error.code or 500
        message = _EXPLANATIONS.get(code, error.description)
        if code == 500:
            message = "This page could not be made. The output of trtq serve says why."
        return pages.render("error.html", code=code, message=message, hint=""), code

    return app
