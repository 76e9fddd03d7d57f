"""The dashboard's application: signing in, headers, errors, health and metrics."""

from flask import Flask, make_response, redirect, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug import Response
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from trtq.service.context import Context
from trtq.service.pools import demand
from trtq.service.tokens import cookie_for
from trtq.shared.api.operations import PREFIX
from trtq.shared.errors import BadInput, NotFound, TrtqError
from trtq.web import actions
from trtq.web.access import WINDOW_SECONDS, Gate, cookie_name, needs, way_back, with_cookie
from trtq.web.api import routes
from trtq.web.api.calls import refusal
from trtq.web.api.routes import Front
from trtq.web.metrics import Metrics
from trtq.web.pages import Pages
from trtq.web.rendering import STATIC

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would not name our own pages in Origin either.
    "Referrer-Policy": "same-origin",
}
_ROUTES = "GET /api/v1/openapi.json lists the routes; a newer client may need a newer server"


def create_app(
    context: Context,
    token: str | None = None,
    *,
    open: bool = False,
    loopback: bool = True,
    client: Front | None = None,
) -> Flask:
    """`token` is the dashboard's own, and with `open` reading needs none.

    `loopback` says that no other machine can connect. The API offers the methods of `client`.
    """
    store = context.store
    app = Flask("trtq", static_folder=STATIC, root_path=str(STATIC.parent))
    app.extensions["gate"] = gate = Gate(context, token, open, loopback)
    app.before_request(gate.admit)
    routes.add_routes(app, context, client)
    pages, metrics = Pages(store), Metrics(store)
    for rule, view in pages.routes().items():
        app.add_url_rule(rule, view_func=view)
    app.register_blueprint(actions.routes)

    @app.route("/sign-in", methods=["GET", "POST"])
    @needs(None)
    def sign_in() -> Response | str:
        if request.method != "POST":
            return pages.render("sign_in.html", problem=None, next=way_back())
        secret = request.form.get("token", "").strip()
        gate.identify(cookie_for(secret))
        return with_cookie(redirect(way_back(), 303), secret)

    @app.post("/sign-out")
    @needs(None)
    def sign_out() -> Response:
        response = redirect("/", 303)
        response.delete_cookie(cookie_name())
        return response

    @app.get("/healthz")
    @needs(None)
    def health() -> tuple[dict[str, str], int]:
        try:
            store.overview.ping()
        except TrtqError:
            return {"status": "the database does not answer"}, 503
        return {"status": "ok"}, 200

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.text(), content_type=CONTENT_TYPE_LATEST)

    @app.get("/metrics/pools/<name>")
    def pool(name: str) -> dict[str, int]:
        return demand(store, name)

    @app.before_request
    def send_files_in_large_pieces() -> None:
        # Werkzeug's own 8 KiB make a download three times as slow.
        request.environ["wsgi.file_wrapper"] = lambda file, _: FileWrapper(file, 1 << 20)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = 'Bearer realm="trtq"'
        if response.status_code == 429:
            response.headers["Retry-After"] = str(WINDOW_SECONDS)
        return response

    @app.errorhandler(TrtqError)
    def explain(error: TrtqError) -> Response:
        if request.path.startswith(PREFIX):
            return refusal(error)
        if (code := error.http_status) in (401, 429):
            page = pages.render("sign_in.html", problem=error.message, next=way_back())
        else:
            page = pages.render("error.html", code=code, message=error.message, hint=error.hint)
        return make_response(page, code)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        response = explain(_in_our_words(error))
        response.headers.extend((k, v) for k, v in error.get_headers() if k != "Content-Type")
        return response

    return app


def _in_our_words(error: HTTPException) -> TrtqError:
    status = error.code or 500
    if status >= 500:
        ours = TrtqError("the server failed to answer this.", "the output of trtq serve says why")
        ours.kind = "internal"
    elif status in (404, 405) and request.path.startswith(PREFIX):
        ours = NotFound(f"there is no route {request.method} {request.path}.", _ROUTES)
    else:
        ours = BadInput("there is no such page." if status == 404 else str(error.description))
    ours.http_status = status
    return ours
