import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from support.fleet_stores import gpu
from support.processes import wait_until
from trtq.workers.host import capacity, device_lock
from trtq.workers.host.device_lock import DeviceLock
from trtq.workers.host.lock_file import LockFile, Topic
from trtq.workers.host.reservations import ALL, Need, Reservation


class MustWait(Exception):
    pass


def refuse():
    raise MustWait


def nothing():
    pass


@pytest.fixture
def new(tmp_path):
    """Makes a lock, a reservation or a lock file, and closes it afterwards."""
    with ExitStack() as stack:
        yield lambda kind, device: stack.enter_context(closing(kind(tmp_path, device)))


def test_marks_are_seen_by_others_in_order_and_die_with_their_process(new, tmp_path):
    positions = random.Random(0).sample(range(0, 1 << 50, 1024), 20)
    for position in positions:
        new(LockFile, "cpu").mark(Topic.MEMORY, position, 7)
    reader = new(LockFile, "cpu")
    reader.mark(Topic.MEMORY, 512)
    assert reader.marks(Topic.MEMORY) == [(position, 7) for position in sorted(positions)]

    holder = (
        "import pathlib, sys; from trtq.workers.host.device_lock import DeviceLock;"
        "lock = DeviceLock(pathlib.Path(sys.argv[1]), None);"
        "lock.take_turn(False, 5, print, print); input()"
    )
    lock = new(DeviceLock, None)
    with subprocess.Popen([sys.executable, "-c", holder, tmp_path], stdin=subprocess.PIPE) as other:
        wait_until(lambda: lock.wanted, "the other process's turn")
        other.kill()
    lock.take_turn(False, 5, refuse, nothing)


def test_no_turn_overlaps_work_that_could_disturb_it_and_everyone_finishes(new, monkeypatch):
    monkeypatch.setattr(device_lock, "_POLL", 0.001)
    at_work, guard, crowds = {}, threading.Lock(), []

    def job(seed):
        rng, lock = random.Random(seed), new(DeviceLock, own := f"gpu{seed % 2}")

        def work(alone_on):
            with guard:
                for other_gpu, other_alone_on in at_work.values():
                    assert alone_on not in ("cpu", other_gpu) and other_alone_on not in ("cpu", own)
                at_work[seed] = own, alone_on
                crowds.append(len(at_work))
            time.sleep(rng.uniform(0, 0.004))
            with guard:
                del at_work[seed]

        for _ in range(15):
            lock.share(nothing, urgent=rng.random() < 0.1)
            lock.set_preparing(True)
            work(None)
            on_gpu = rng.random() < 0.7
            lock.take_turn(on_gpu, rng.randrange(10), nothing, nothing)
            work(own if on_gpu else "cpu")
        lock.leave()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(job, range(8)))
    assert len(crowds) == 8 * 15 * 2 and max(crowds) > 1


def test_turns_go_by_priority_then_arrival_and_all_before_more_work(new):
    first, order = new(DeviceLock, "gpu"), []
    first.take_turn(True, 0, refuse, nothing)

    def job(name, priority, waits):
        with closing(new(DeviceLock, "gpu")) as lock:
            if priority is None:
                lock.share(waits.set, urgent=name == "cancelled")
            else:
                lock.take_turn(True, priority, waits.set, nothing)
            order.append(name)

    arrivals = {"work": None, "night": 2, "a": 5, "b": 5, "urgent": 9, "cancelled": None}
    with ThreadPoolExecutor(len(arrivals)) as threads:
        for name, priority in arrivals.items():
            threads.submit(job, name, priority, waits := threading.Event())
            assert waits.wait(60)
        first.leave()
    assert order == ["cancelled", "urgent", "a", "b", "night", "work"]


def test_a_ready_job_lets_others_get_ready_but_not_for_ever(new, monkeypatch):
    slow, ready, asked = new(DeviceLock, "gpu"), new(DeviceLock, "gpu"), []
    slow.share(refuse)
    slow.set_preparing(True)

    def look():
        asked.append(slow.wanted)
        refuse()

    for patience in (600, -1):
        monkeypatch.setattr(device_lock, "_PATIENCE_SECONDS", patience)
        with pytest.raises(MustWait):
            ready.take_turn(True, 5, look, nothing)
    assert asked == [False, True] and not slow.wanted


def test_a_turn_on_one_gpu_leaves_another_alone_and_counts_its_own_sleeping_runners(new):
    measuring, elsewhere, *asleep = (new(DeviceLock, name) for name in ("a", "b", "a", "a"))
    for lock in (measuring, elsewhere, *asleep):
        lock.count_context(True)
    measuring.take_turn(True, 5, refuse, nothing)
    elsewhere.take_turn(True, 5, refuse, nothing)
    assert measuring.other_contexts() == 2
    asleep[0].count_context(False)
    assert measuring.other_contexts() == 1


def test_a_switch_of_the_gpus_state_is_told_from_every_earlier_one(new):
    first, second, waiting, elsewhere = (new(DeviceLock, name) for name in "aaab")
    first.mark_switch()
    earlier = waiting.switches()
    elsewhere.mark_switch()
    assert len(earlier) == 1 and waiting.switches() == earlier
    first.close()
    second.mark_switch()
    assert len(waiting.switches() - earlier) == 1


def test_memory_goes_in_order_of_arrival_and_a_job_too_big_for_any_share_runs_alone(new):
    card = gpu("H100").model_copy(update={"memory_bytes": 100 << 30})
    jobs = [new(Reservation, card) for _ in range(5)]
    for job, size in zip(jobs, (30 << 30, 30 << 30, 30 << 30, ALL, 0), strict=True):
        job.ask(Need(host=0, gpu=size))
    granted = []
    while jobs:
        granted.append([job.granted for job in jobs])
        jobs.pop(0).close()
    assert [sum(flags) for flags in granted] == [2, 2, 1, 1, 1]
    assert all(flags == sorted(flags, reverse=True) for flags in granted)


def test_memory_that_other_programs_took_holds_back_all_but_the_first_job(new, monkeypatch):
    monkeypatch.setattr("trtq.workers.host.reservations.ram", lambda: capacity.Ram(1000, free=5))
    jobs = [new(Reservation, None) for _ in range(2)]
    for job in jobs:
        job.ask(Need(host=10, gpu=0))
    assert [job.granted for job in jobs] == [True, False]


def test_default_slots_follow_the_control_groups_limits_and_the_gpus_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "cgroups", lambda: [tmp_path])
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "memory.stat").write_text("anon 1024\nfile 5\n")
    (tmp_path / "memory.max").write_text(str(1 << 30))
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert capacity.ram().total == 1 << 30 and capacity.ram().free <= (1 << 30) - 1024
    assert (capacity.cores(), capacity.default_slots(None, 1)) == (64, 1)

    monkeypatch.setattr(capacity, "ram", lambda: capacity.Ram(1 << 40, 1 << 40))
    small = gpu("T4").model_copy(update={"memory_bytes": 8 << 30})
    assert [capacity.default_slots(*each) for each in ((None, 1), (None, 8), (small, 1))] == [
        16,
        8,
        4,
    ]
    (tmp_path / "cpu.max").write_text("350000 100000\n")
    assert capacity.default_slots(None, 1) == 3
