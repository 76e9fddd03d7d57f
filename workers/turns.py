"""One job's waits for its neighbours: for memory, for its share of the device, and for its turn."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from trtq.shared.errors import JobFailure
from trtq.storage.leases import EarlierRound, Leases
from trtq.workers.admission import Admitted
from trtq.workers.heartbeat import Abandoned, Heartbeat, abandon_if
from trtq.workers.host.lock_file import Topic, position_of
from trtq.workers.host.reservations import ALL, Need
from trtq.workers.process import Runner

_POLL = 0.05
_ASK_AGAIN = 0.25
_GRACE_SECONDS = 5
"""How long an earlier round may stay queued. Every slot may hold a job that waits for it."""
_LEAVING_SECONDS = 5
"""How long a process that is stopping waits for another's measurement."""


class Turns:
    def __init__(self, admitted: Admitted, heartbeat: Heartbeat, leases: Leases) -> None:
        self.job, self.heartbeat, self._leases = admitted, heartbeat, leases
        self.lock, self._reservation = admitted.lock, admitted.reservation
        self._lined_up = False
        self._runner: Runner | None = None
        self.waited = 0.0
        """In seconds."""
        self.turn_taken_at: float | None = None
        self.turn_left_at: float | None = None
        """Of its first turn, in Unix time."""
        self.shared_the_host = False
        self.shared_the_device = False
        """Whether other jobs held memory there at any time."""
        self.out_of_order = False
        """It was measured ahead of an earlier round of its series."""
        self.switched = False
        """Another job switched the GPU's state while this one waited for its turn."""

    @contextmanager
    def _waiting(self, what: str = "") -> Iterator[Callable[[], None]]:
        what = what or f"another job to leave the {'GPU' if self.job.offer.gpu else 'CPU'}"
        steps, began = self.heartbeat.steps, None

        def waiting() -> None:
            nonlocal began
            began = began or time.monotonic()
            self.heartbeat.check()
            self.heartbeat.steps = [{"name": f"Waiting for {what}"}]

        try:
            yield waiting
        finally:
            self.heartbeat.steps = steps
            self.waited += time.monotonic() - began if began else 0

    def begin(self) -> None:
        self._lined_up = False
        self.lock.cpu.unmark(Topic.LINED_UP)
        with self._waiting() as waiting:
            while not self._reservation.granted:
                self._mark(Topic.NO_ROOM)
                waiting()
                time.sleep(_ASK_AGAIN)
        self.lock.cpu.unmark(Topic.NO_ROOM)
        self.share()

    def begin_again_alone(self) -> None:
        self.stop_runner()
        self.lock.leave()
        self.turn_taken_at = self.turn_left_at = None
        self.shared_the_host = self.shared_the_device = False
        self._reservation.ask(Need(ALL, ALL))
        self.begin()

    def share(self, preparing: bool = True) -> None:
        if self.lock.alone:
            self.turn_left_at = self.turn_left_at or time.time()
        with self._waiting() as waiting:
            self.lock.share(waiting)
        self.lock.set_preparing(preparing)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leaves the device during a wait on work that may itself be waiting for a measurement."""
        self.lock.leave()
        try:
            yield
        except Abandoned:
            raise
        except Exception:
            self.share()  # Clearing up after a failure is work too.
            raise
        self.share()

    def take_turn(self, on_gpu: bool, in_order: bool) -> None:
        if self.lock.alone:
            return
        earlier_switches = self.lock.switches()
        self.lock.leave()
        if in_order and not self._lined_up:
            self._wait_for_earlier_rounds()
        with self._waiting("its turn") as waiting:
            self.lock.take_turn(on_gpu, self.job.claim.priority, waiting, self._line_up)
        self.turn_taken_at = self.turn_taken_at or time.time()
        self.switched = bool(self.lock.switches() - earlier_switches)

    def _line_up(self) -> None:
        self._lined_up = True
        self._mark(Topic.LINED_UP)

    def _wait_for_earlier_rounds(self) -> None:
        """Lets the sides of a comparison be measured as they were queued, whichever is ready first."""
        if self.job.offer.slots == 1:
            return
        ask = partial(self._leases.earlier_rounds, self.job.claim, self.job.offer)
        earlier: list[EarlierRound] = []
        passed: set[str] = set()
        asked, stuck_since = -math.inf, time.monotonic()
        with self._waiting("its turn") as waiting:
            while True:
                if (now := time.monotonic()) - asked >= _ASK_AGAIN * (4 if self.lock.wanted else 1):
                    earlier, asked = self.heartbeat.patiently(ask), now
                passed |= {job_id for job_id, _ in earlier if self._has(Topic.LINED_UP, job_id)}
                if not (earlier := [each for each in earlier if each.job_id not in passed]):
                    return
                # This job may hold the memory that an earlier round waits for.
                awaited = [each for each in earlier if not self._has(Topic.NO_ROOM, each.in_hand)]
                # No job is claimed during a turn, so that time is not counted.
                if self.lock.wanted or any(each.in_hand for each in awaited):
                    stuck_since = now
                if not awaited or now - stuck_since > _GRACE_SECONDS:
                    self.out_of_order = True
                    return
                waiting()
                time.sleep(_POLL)

    def _mark(self, topic: Topic) -> None:
        self.lock.cpu.mark(topic, position_of(self.job.claim.job_id))

    def _has(self, topic: Topic, job_id: str | None) -> bool:
        return job_id is not None and self.lock.cpu.has(topic, position_of(job_id))

    def look_around(self) -> None:
        self.shared_the_host |= self._reservation.others_on_host
        self.shared_the_device |= self._reservation.others_on_device

    def give_way(self, runner: Runner) -> None:
        """Pauses a runner that is far from done, for as long as others measure."""
        self.lock.set_preparing(False)
        if self.lock.wanted:
            runner.pause()
            self.lock.leave()
            self.share(preparing=False)
            runner.resume()

    def watch(self, runner: Runner) -> None:
        self.stop_runner()
        self._runner = runner

    def stop_runner(self) -> None:
        """Kills the runner. Hold the lock, since a process that ends uses the GPU once more."""
        if self._runner:
            self._runner.stop()
            self._runner = None
            self.lock.count_context(False)

    def end(self, stopping: threading.Event) -> None:
        """Stops a runner that was left asleep, at a time when that disturbs no measurement.

        The runners of a whole line of turns thus end side by side, after the last turn.
        """
        if self._runner is None:
            return
        deadline = None

        def a_little_longer() -> None:
            nonlocal deadline
            if stopping.is_set():
                deadline = deadline or time.monotonic() + _LEAVING_SECONDS
                if time.monotonic() > deadline:
                    raise Abandoned

        with suppress(Abandoned, JobFailure):
            if self.lock.alone:
                with suppress(Abandoned):
                    self.lock.share(partial(abandon_if, stopping))
            self.lock.share(a_little_longer, urgent=True)
        self.stop_runner()
