"""Serves an engine over HTTP, with the settings that `trtq capacity` found.

    python examples/serve.py prod --max-batch 16 --instances 2
    curl --data-binary @request.npz localhost:8080 -o answer.npz

A request is an .npz file with one row of each input. This is an example, with no limits or sign-in.
"""

import argparse
import gc
import io
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zipfile import BadZipFile

import numpy as np

from trtq import runtime
from trtq.runtime.batching import Batcher
from trtq.shared.errors import BadInput


def server_for(batcher: Batcher, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = io.BytesIO(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            try:
                outputs = batcher.submit(dict(np.load(sent))).result()
            except (BadInput, BadZipFile, EOFError, TypeError, ValueError) as error:
                self.send_error(400, explain=str(error))
                return
            np.savez(answer := io.BytesIO(), **outputs)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer.getvalue())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine", help="a name, or a bundle")
    parser.add_argument("--max-batch", type=int, default=1)
    parser.add_argument("--max-delay-ms", type=float, default=0)
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--port", type=int, default=8080)
    given = parser.parse_args()
    engine = runtime.load(given.engine, instances=given.instances)
    with Batcher(engine, given.max_batch, given.max_delay_ms, given.instances) as batcher:
        batcher.prepare({name: array[:1] for name, array in engine.tuned_feed().items()})
        gc.freeze()  # `trtq capacity` measures with these two.
        sys.setswitchinterval(1e-4)
        server_for(batcher, given.port).serve_forever()


if __name__ == "__main__":
    main()
