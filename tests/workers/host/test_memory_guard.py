"""A folder of files stands in for the container's control group."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import onnx
import psutil
import pytest

from support.processes import runners_of, wait_until
from trtq.workers.host import capacity
from trtq.workers.host.memory_guard import MemoryGuard
from trtq.workers.process import ON_CPU, Runners

MIB = 1 << 20


@pytest.fixture
def group(tmp_path, monkeypatch):
    (folder := tmp_path / "cgroup").mkdir()
    monkeypatch.setattr(capacity, "cgroups", lambda: [folder])
    write(folder, "memory.oom.group", 1)
    write(folder, "memory.max", 700 * MIB)
    account(folder)
    return folder


def write(group, name, value):
    (group / "draft").write_text(f"{value}\n")
    (group / "draft").replace(group / name)


def account(group):
    """As the kernel would, but it counts only the runners, and much cache."""
    runners, held = runners_of(os.getpid()), 0
    for pid in runners:
        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_info()
            held += memory.rss - memory.shared
    write(group, "cgroup.procs", "\n".join(map(str, [os.getpid(), *runners])))
    write(group, "memory.stat", f"anon {held}\nfile {700 * MIB}\nshmem 0")


@pytest.mark.slow
def test_a_job_that_outgrows_the_container_fails_and_the_next_one_runs(client, cases, group):
    large = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        large (float[1] x) => (float[1] y) <int64[1] size = {200000000}> {
            wide = Expand(x, size)
            y = ReduceMax(wide)
        }""")
    done = threading.Event()

    def keep_accounts():
        while not done.wait(0.02):
            account(group)

    with ThreadPoolExecutor() as kernel:
        kernel.submit(keep_accounts)
        try:
            failed, passed = (
                client.submit(model, runtime="onnxruntime", verify=False, iterations=20).jobs[0]
                for model in (large, cases / "linear.onnx")
            )
        finally:
            done.set()
    assert (failed.error.kind, failed.attempts, passed.status) == ("out_of_memory", 1, "succeeded")


def test_only_the_largest_runner_is_killed_and_only_where_the_kernel_would_kill_all(group):
    earlier = set(runners_of(os.getpid()))
    with closing(Runners(None)) as runners:
        large = runners.start(ON_CPU)
        wait_until(large.settled)
        large.pause()
        small = runners.start(ON_CPU)
        small.pause()
        own = set(runners_of(os.getpid())) - earlier
        write(group, "cgroup.procs", "\n".join(map(str, [os.getpid(), *own])))
        write(group, "memory.stat", f"anon {400 * MIB}\nshmem {250 * MIB}")
        try:
            for together, alive in (0, [True, True]), (1, [False, True]):
                write(group, "memory.oom.group", together)
                MemoryGuard().check()
                assert [large.alive, small.alive] == alive
        finally:
            large.stop()
            small.stop()


def test_a_group_that_has_vanished_is_passed_over(group):
    write(group, "memory.oom.group", 1)
    guard = MemoryGuard()
    group.rename(group.with_name("gone"))
    guard.check()
