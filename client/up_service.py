"""What `trtq up` starts: `worker GPU`, `scheduler` or `dashboard PORT`. Settings come as variables."""

import signal
import sys

from trtq.client import Client
from trtq.service.suites.notifications import Webhook
from trtq.shared.errors import TrtqError
from trtq.shared.text import redact


def main(service: str, argument: str = "") -> int:
    try:
        with Client() as client:
            if service == "worker":
                client.work(gpu=argument, allow_code=True)  # It runs only this user's jobs.
            elif service == "scheduler":
                webhook = Webhook.from_environment()
                client.run_scheduler(webhook=webhook.url, webhook_on=webhook.on)
            else:
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                client.serve(port=int(argument), ready=lambda url: print(url, flush=True))
    except TrtqError as error:
        print(redact(f"Error: {error}"), file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
