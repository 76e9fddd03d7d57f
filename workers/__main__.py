"""The worker that `trtq up` starts: python -m trtq.workers GPU, with settings in the environment."""

import sys

from trtq.shared.errors import TrtqError
from trtq.shared.settings import Settings
from trtq.shared.text import redact
from trtq.workers.host.offers import worker_offer
from trtq.workers.identity import Identity
from trtq.workers.worker import serve


def main(gpu: str) -> int:
    try:
        settings = Settings.load()
        # The private fleet runs one user's jobs, so it may run that user's code.
        offer = worker_offer(settings.home, None, gpu, {}, allow_code=True, slots=settings.slots)
        serve(Identity(settings, offer))
    except TrtqError as error:
        print(redact(f"Error: {error}"), file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
