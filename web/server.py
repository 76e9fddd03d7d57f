"""Listens, and serves the API and the dashboard until interrupted."""

from collections.abc import Callable
from contextlib import suppress

from cheroot.wsgi import Server

from trtq.service.waiting import MOST_FOLLOWERS
from trtq.shared.errors import BadInput
from trtq.web.access import is_loopback
from trtq.web.api.files import clear_leftovers
from trtq.web.api.routes import Front
from trtq.web.app import create_app


def serve(
    client: Front,
    host: str,
    port: int,
    token: str | None,
    open: bool,
    ready: Callable[[str], object],
) -> None:
    host, context = host.strip("[]") or "0.0.0.0", client.context
    if not (open or token or is_loopback(host) or context.store.tokens.listed()):
        raise BadInput(
            f"serving on '{host}' needs a token, and there is none.",
            "trtq token add NAME --role admin, or --open to let anyone who can connect read",
        )
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise BadInput(
            "the token cannot be sent in a header.",
            "use letters, digits and punctuation, no spaces",
        )
    app = create_app(context, token, open=open, loopback=is_loopback(host), client=client)
    clear_leftovers(context)
    # Cheroot leaves a body unread until the application asks, so a refused upload takes no room.
    server = Server(
        (host, port), app, MOST_FOLLOWERS + 100, "trtq", request_queue_size=1024, timeout=60
    )
    server.max_request_header_size = 64 << 10
    # To keep a connection open, it would have to read the body of a request that was refused.
    server.keep_alive_conn_limit = 0
    try:
        server.prepare()
    except (OSError, OverflowError, UnicodeError) as error:
        reason = str(error).rpartition("] ")[2].rstrip(".)")
        raise BadInput(
            f"cannot listen on {host} port {port}: {reason}.",
            "another --port (0 picks a free one), or an address of this machine as --host",
        ) from None
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        with suppress(KeyboardInterrupt):
            ready(f"http://{f'[{shown}]' if ':' in shown else shown}:{server.bind_addr[1]}/")
            server.serve()
    finally:
        app.extensions["followers"].stop()  # Or the server would wait for their threads.
        server.stop()
