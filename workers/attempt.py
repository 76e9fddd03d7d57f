"""One attempt at one job: the GPU, the runner, and the cache that it starts from."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtq.service.context import Context
from trtq.shared.errors import CorruptArtifact, JobFailure, Unreachable
from trtq.shared.model.protocol import CACHE_IN, CACHE_OUT, Action, Report, Task, Turn
from trtq.shared.model.results import CacheUse, Outcome, Phase
from trtq.shared.model.specs import Files, Spec
from trtq.storage.caches import CacheName
from trtq.storage.leases import Ending
from trtq.workers.admission import builds_alone
from trtq.workers.process import ON_CPU, Installation, Runner, Runners
from trtq.workers.references import Reference, References
from trtq.workers.scratch import lay_out
from trtq.workers.turns import Turns

_POLL = 0.05
_MAY_BE_THE_CACHE = ("cache_rejected", "build_failed", "engine_rejected", "run_failed", "crashed")


class _TimedOut(Exception):
    pass


@dataclass
class Attempt:
    context: Context
    runners: Runners
    references: References
    look_ahead: Callable[[], None]
    start_runner: Callable[[], None]
    """Lets this job's runner do its imports during a wait."""
    turns: Turns
    spec: Spec
    installation: Installation
    folder: Path
    notes: list[str] = field(default_factory=list)
    caches: list[CacheUse] = field(default_factory=list)
    lowers: bool = False
    _reference: Future[Reference] | None = None
    _asleep: bool = False
    _opened_at: float | None = None
    _first_phases: tuple[Phase, ...] = ()
    _started: float | None = None

    def __post_init__(self) -> None:
        self.store, self.settings = self.context.store, self.context.settings
        self.claim, self.offer = self.turns.job.claim, self.turns.job.offer
        self.heartbeat, self.toolchain = self.turns.heartbeat, self.installation.toolchain

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.heartbeat.log("note", text)

    def outcome(self, found: Outcome | None = None, **more: Any) -> Outcome:
        own = {
            "toolchain": self.toolchain,
            "notes": tuple(self.notes),
            "caches": tuple(self.caches),
            "gpu_held": self._gpu_held(),
            "slots": self.offer.slots,
            "waited_seconds": round(self.turns.waited, 3),
        }
        return (found or Outcome()).model_copy(update=own | more)

    def ending(self, report: Report, files: Files, **more: Any) -> Ending:
        return Ending(self.outcome(report.outcome, files=files), report.error, **more)

    def _gpu_held(self) -> tuple[float, float] | None:
        if not (self._opened_at and self.toolchain and self.offer.gpu):
            return None
        taken, left = self.turns.turn_taken_at, self.turns.turn_left_at
        return taken or self._opened_at, left or time.time()

    def lay_out(self, files: Files) -> None:
        self.heartbeat.steps = [{"name": "Fetching files"}]
        self.heartbeat.patiently(lambda: lay_out(self.store.artifacts, files, self.folder))

    def keep(self, name: str) -> str:
        """Moves a file that the runner left into the store, and returns its hash."""
        path = self.folder / name
        return self.heartbeat.patiently(lambda: self.store.artifacts.put(path, move=True))

    def keep_folder(self, name: str) -> Files:
        """Stores every file under a folder that the runner left."""
        paths = sorted(path for path in (self.folder / name).rglob("*") if path.is_file())
        names = [str(path.relative_to(self.folder)) for path in paths]
        return {name: self.keep(name) for name in names}

    def expect_reference(self) -> None:
        self._reference = self.references.request(self.spec)

    def close(self) -> None:
        """Stops the runner, unless it is asleep: that one is left to `Turns.end`."""
        if self.turns.lock.held and not self._asleep:
            self.turns.stop_runner()

    def _tick(self) -> None:
        self.heartbeat.check()
        self.turns.look_around()
        # The time that other jobs take is not this one's.
        now = time.monotonic() - self.turns.waited
        self._started = self._started or now
        if (limit := self.spec.options.timeout) and now - self._started > limit:
            raise _TimedOut

    def run(self, action: Action, **flags: bool) -> Report:
        """Runs one task in a fresh runner."""
        self.turns.stop_runner()
        if alone := builds_alone(self.spec, self.toolchain, self.offer.gpu):
            self.turns.take_turn(on_gpu=True, in_order=False)
        else:
            self.turns.share()
        self._opened_at = self._opened_at or time.time()
        runner = self.runners.take(self.installation)
        self.look_ahead()
        # A refit and a benchmark launch the engine, and a pause would cut their launches short.
        may_pause = not alone and action not in ("benchmark", "refit")
        report = self._run_in(runner, action, may_pause=may_pause, **flags)
        start = max((phase.end for phase in self._first_phases), default=0)
        later = tuple(_delayed(phase, start) for phase in report.outcome.phases)
        outcome = report.outcome.model_copy(update={"phases": self._first_phases + later})
        return report.model_copy(update={"outcome": outcome})

    def run_first(self, action: Action) -> Report:
        """Runs a task that prepares the job's own, with ONNX Runtime. Its phases count as the job's."""
        report = self._run_in(self.runners.start(ON_CPU), action, may_pause=True)
        self.turns.stop_runner()
        self._first_phases = report.outcome.phases
        return report

    def _run_in(self, runner: Runner, action: Action, **flags: bool) -> Report:
        self.turns.watch(runner)
        self._asleep, pausable, paused_building = False, False, 0.0
        runner.send(
            Task(
                action=action,
                spec=self.spec,
                folder=str(self.folder),
                toolchain=self.toolchain,
                gpu=self.offer.gpu,
                allow_code=self.offer.allow_code,
                lower=self.lowers,
                **flags,
            )
        )

        def tick() -> None:
            nonlocal paused_building
            self._tick()
            if pausable and self.runners.settled():
                before = self.turns.waited
                self.turns.give_way(runner)
                paused_building += (self.turns.waited - before) * (self._phase == "Building")

        self.heartbeat.steps, timeout = [{"name": "Starting"}], None
        try:
            for event in runner.events(tick):
                match event.event:
                    case "progress":
                        self.heartbeat.steps = [step.to_json() for step in event.steps]
                    case "note":
                        self.note(event.text)
                    case "phase" | "log":
                        self.heartbeat.log(event.event, event.text)
                    case "pausable":
                        pausable = True
                        self.turns.lock.count_context(runner.on_gpu)
                    case "gate":
                        self.turns.lock.count_context(runner.on_gpu)
                        runner.send(self._clearance())
                    case "turn":
                        runner.send(self._turn(event.alone))
                    case "switched":
                        self.turns.lock.mark_switch()
                    case "report":
                        self._asleep = action == "benchmark" and not event.error
                        return _completed(event, runner, paused_building)
        except _TimedOut:
            timeout = self.spec.options.timeout
        return Report(outcome=Outcome(), error=runner.death(self._phase, timeout))

    @property
    def _phase(self) -> str | None:
        return self.heartbeat.steps[0]["name"] if self.heartbeat.steps else None

    def _turn(self, alone: bool) -> Turn:
        if not alone:
            self.turns.share(preparing=False)
            return Turn()
        self.turns.take_turn(on_gpu=self.toolchain is not None, in_order=True)
        if self.turns.out_of_order:
            self.note("Measured ahead of an earlier round, which waited for a slot or for memory.")
        return Turn(
            own_processes=self.turns.lock.other_contexts(),
            had_neighbours=self.turns.shared_the_device,
            switched=self.turns.switched,
        )

    def _clearance(self) -> Reference:
        """Waits for the reference outputs, and lays them out."""
        assert self._reference
        with nullcontext() if self._reference.done() else self.turns.aside():
            while not wait([self._reference], _POLL).done:
                self.turns.waited += _POLL * self.turns.lock.wanted
                self._tick()
                if steps := self.references.progress:
                    self.heartbeat.steps = [step.to_json() for step in steps]
        if isinstance(self._reference.exception(), Unreachable):
            with self.turns.aside():
                request = self.references.request
                found = self.heartbeat.patiently(lambda: request(self.spec).result())
        else:
            found = self._reference.result()
        files = found.files or {}
        self.heartbeat.patiently(lambda: lay_out(self.store.artifacts, files, self.folder))
        return found

    def run_cached(
        self,
        action: Action,
        name: CacheName | None,
        combine: Callable[[Path, Path], Path] | None = None,
        publish: bool = True,
        **flags: bool,
    ) -> Report:
        """Runs from the stored cache, and once more without it if the cache may be at fault."""
        if name is None:
            return self.run(action, **flags)
        if self.spec.cold or not self.spec.options.cache:
            self.caches.append(CacheUse(kind=name.kind, key=name.key, state="off"))
            return self.run(action, **flags)
        caches = self.store.caches
        use = self.heartbeat.patiently(lambda: self._place_cache(name))
        base = use.digest if use.state == "warm" else None
        report = self.run(action, use_cache=True, **flags)
        if base and report.error and report.error.kind in _MAY_BE_THE_CACHE:
            why = report.error.message
            self.heartbeat.log("state", f"Trying again without the {name.kind} cache: {why}")
            (self.folder / CACHE_IN).unlink()
            report = self.run(action, use_cache=True, **flags)
            if not report.error:
                self.heartbeat.patiently(lambda: caches.set_aside(name, use.digest or ""))
                self.note(
                    f"The job failed with the stored {name.kind} cache, which was set aside; it ran cold."
                )
                use, base = use.model_copy(update={"state": "rejected"}), None
        self.caches.append(use)
        if self.spec.options.timing_cache_file:
            base = None  # The user's entries won in this build. In the store, the fleet's stand.
        if publish and not report.error and (grown := self.folder / CACHE_OUT).exists():
            try:
                self.heartbeat.patiently(lambda: caches.merge(name, grown, base, combine))
            except (JobFailure, CorruptArtifact) as error:
                self.note(f"The {name.kind} cache was not updated: {error.message}")
        return report

    def _place_cache(self, name: CacheName) -> CacheUse:
        if (digest := self.store.caches.current(name)) is None:
            return CacheUse(kind=name.kind, key=name.key, state="cold")
        try:
            lay_out(self.store.artifacts, {CACHE_IN: digest}, self.folder)
        except CorruptArtifact:
            self.store.caches.set_aside(name, digest)
            self.note(f"The stored {name.kind} cache was corrupt and was set aside; running cold.")
            return CacheUse(kind=name.kind, key=name.key, state="corrupt", digest=digest)
        self.store.artifacts.touch([digest])
        return CacheUse(kind=name.kind, key=name.key, state="warm", digest=digest)


def _delayed(phase: Phase, seconds: float) -> Phase:
    start, end = round(seconds + phase.start, 4), round(seconds + phase.end, 4)
    return phase.model_copy(update={"start": start, "end": end})


def _completed(report: Report, runner: Runner, paused_building: float) -> Report:
    """Adds the end of the log to an error, and takes the pauses out of a build's time."""
    seconds = report.build_seconds and round(max(report.build_seconds - paused_building, 0), 3)
    error = report.error and runner.with_tail(report.error)
    return report.model_copy(update={"error": error, "build_seconds": seconds})
