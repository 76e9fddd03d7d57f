"""What `trtq up` starts: `scheduler`, or `dashboard PORT`. The settings come as variables."""

import signal
import sys

from trtq.client import Client
from trtq.service.suites.notifications import Webhook
from trtq.shared.errors import TrtqError
from trtq.shared.text import redact


def main(service: str, port: str = "") -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Client() as client:
            if service == "scheduler":
                webhook = Webhook.from_environment()
                client.run_scheduler(webhook=webhook.url, webhook_on=webhook.on)
            else:
                client.serve(port=int(port), ready=lambda url: print(url, flush=True))
    except TrtqError as error:
        print(redact(f"Error: {error}"), file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
