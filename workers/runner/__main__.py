"""Starts ahead of its task, imports what that will need, runs it, and exits."""

import ctypes
import gc
import os
import signal
import sys


def main() -> None:
    parent, events, package, device = sys.argv[1:]
    # Without this the runner outlives a killed worker, and keeps the GPU.
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG
    if os.getppid() == int(parent):
        gc.disable()  # Imports allocate much and free nothing.
        from trtq.workers.runner.dispatch import serve

        serve(int(events), package, on_gpu=device == "gpu")
    sys.stdout.flush()
    # Destructors would only free, slowly and in no safe order, what exiting frees anyway.
    os._exit(0)


if __name__ == "__main__":
    main()
