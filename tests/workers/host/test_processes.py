import subprocess
import sys
from pathlib import Path

from support.processes import is_alive, wait_until
from trtq.workers.host.processes import start_time


def test_start_time_is_the_kernels_own_and_ends_with_the_process():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        stored = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        assert start_time(process.pid) == stored
        process.kill()
        wait_until(lambda: not is_alive(process.pid), "a zombie")
        assert start_time(process.pid) is None
    assert start_time(process.pid) is None


def test_doctor_accepts_valkey_in_place_of_redis(client, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "redis-server" in [finding.name for finding in client.doctor()]
    (tmp_path / "valkey-server").touch(0o700)
    assert "redis-server" not in [finding.name for finding in client.doctor()]
