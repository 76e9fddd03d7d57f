"""Real servers on loopback, started by the tests."""

import shutil
import socket
import subprocess
from contextlib import suppress

from support.processes import missing, wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Redis:
    def __init__(self, folder):
        self.program = shutil.which("redis-server") or missing(
            "redis-server", "apt-get install redis-server"
        )
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(
            [self.program, *options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_until(lambda: listens(self.port), "Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()
