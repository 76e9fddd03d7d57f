"""The server that `trtq up` starts. It takes its port as an argument, and the rest as variables."""

import signal
import sys

from trtq.client import Client
from trtq.shared.errors import TrtqError
from trtq.shared.text import redact


def main(port: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Client() as client:
            client.serve(port=int(port), ready=lambda url: print(url, flush=True))
    except TrtqError as error:
        print(redact(f"Error: {error}"), file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
