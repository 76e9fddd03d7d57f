import threading
from contextlib import contextmanager

from werkzeug.serving import make_server

from trtq.web.app import create_app


@contextmanager
def serving(client, open=True):
    """The dashboard on loopback, served from this process. Yields its URL."""
    server = make_server("127.0.0.1", 0, create_app(client.context, open=open), threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
