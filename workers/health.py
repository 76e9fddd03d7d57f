"""Whether this worker is fit to take jobs, and whether a failed job was its fault.

A worker with a full disk, a lost GPU or a broken toolchain fails every job at once, and so would
take most of the queue. The error cannot show that, since a bad model causes the same ones. So a
failure is followed by a check of the worker alone, with no job.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum, auto

from trtq.shared.errors import DiskFull, TrtqError
from trtq.shared.model.results import Error
from trtq.shared.model.routing import Offer, Route
from trtq.shared.settings import Settings
from trtq.shared.values import Value
from trtq.storage.artifacts import Artifacts
from trtq.workers.host.device_lock import gpu_beside
from trtq.workers.host.lock_file import lock_problem
from trtq.workers.host.offers import with_toolchains
from trtq.workers.host.probes import disk_problem, gpu_problem, try_runtime
from trtq.workers.process import ON_CPU, Installation
from trtq.workers.shared_state import SharedState

# Neither a GPU nor a toolchain causes these, so they are spared the second that a probe takes.
_NOT_WORTH_A_PROBE = {
    "bad_input", "conversion_failed", "corrupt_artifact", "disk_full", "gpu_lock", "parse_failed",
    "schema_mismatch", "unreachable", "unsupported_model", "unsupported_option",
    "verification_failed",
}  # fmt: skip
_MOST_HAND_BACKS = 3
"""A job that finds the worker well and leaves it sick more often than this is itself the cause."""


class Fault(Enum):
    JOB = auto()
    """It would fail on any worker."""
    WORKER = auto()
    """It would have run, but for the state that this worker was in."""
    SIZE = auto()
    """This worker is sound, and its disk is too small for the job."""


class _Findings(Value, frozen=False):
    disk: str | None = None
    gpu: str | None = None
    broken: dict[str, str] = {}
    """Why each toolchain does not load, by its name."""
    suspects: dict[str, Installation] = {}
    """What to probe again, to notice a cure."""
    handed_back: dict[str, int] = {}
    changes: int = 0
    """How often the problem has changed."""

    @property
    def problem(self) -> str | None:
        return " ".join(filter(None, [self.disk, self.gpu, *self.broken.values()])) or None


class Health:
    """Each slot has one, and what any of them finds holds for all that share its `state`."""

    def __init__(
        self, settings: Settings, offer: Offer, artifacts: Artifacts, state: SharedState
    ) -> None:
        self._settings, self._installed, self._artifacts = settings, offer, artifacts
        self._state = state
        self._probed_at = 0.0
        self.refresh()
        self.check_disks()

    @property
    def found(self) -> _Findings:
        with self._editing() as found:
            return found

    @contextmanager
    def _editing(self) -> Iterator[_Findings]:
        with self._state.edit() as state:
            found = _Findings.model_validate(state)
            before = found.problem
            yield found
            found.changes += found.problem != before
            state.update(found.to_json())

    def refresh(self) -> None:
        self._installed = with_toolchains(self._installed, self._settings.home)

    @property
    def problem(self) -> str | None:
        return self.found.problem

    @property
    def fit(self) -> bool:
        """Whether it takes jobs. Without its default toolchain, jobs would change version."""
        found, default = self.found, Route().toolchains(self._installed)[:1]
        needed = {ON_CPU.name, *(toolchain.name for toolchain in default)}
        return not (found.disk or found.gpu or needed & found.broken.keys())

    @property
    def offer(self) -> Offer:
        """What works. An unfit worker offers it all, so that jobs may be queued for its return."""
        if not ((broken := self.found.broken) and self.fit):
            return self._installed
        working = tuple(each for each in self._installed.toolchains if each.name not in broken)
        return self._installed.model_copy(update={"toolchains": working})

    def check_disks(self) -> str | None:
        """The problem of a disk or a lock, if any. It is cheap enough to come before every job."""
        problem = self._disk_problem()
        if problem and self._artifacts.drop_copies():
            problem = self._disk_problem()
        for device in filter(None, ["cpu", gpu_beside(self._installed)]):
            problem = problem or lock_problem(self._settings.lock_dir, device)
        with self._editing() as found:
            found.disk = problem
        return problem

    def _disk_problem(self) -> str | None:
        folders = filter(None, [self._settings.home / "scratch", self._artifacts.cache_folder])
        return next(filter(None, map(disk_problem, folders)), None)

    def look_for_cure(
        self, quiet: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> None:
        """Repeats the checks that failed. `quiet` keeps a probe from overlapping a measurement."""
        if self.check_disks() or time.monotonic() - self._probed_at < self._settings.lease:
            return
        for installation in self.found.suspects.values():
            with quiet():
                self._probe(installation)

    def fault_of(self, job: str, error: Error, in_store: bool, ran_on: Installation) -> Fault:
        """Whose fault a failure was. `in_store` says that a shared disk was full.

        Call it once the job's runner and scratch folder are gone, while it holds the device.
        """
        overflowed = error.kind == DiskFull.kind and not in_store
        times = self.found.handed_back.get(job, 0)
        # Only the first time, since the job fills the cache again by itself.
        made_room = overflowed and not times and self._artifacts.drop_copies()
        worth_a_probe = error.kind not in _NOT_WORTH_A_PROBE
        at_fault = self.check_disks() or made_room or (worth_a_probe and not self._probe(ran_on))
        if at_fault and times < _MOST_HAND_BACKS:
            with self._editing() as found:
                found.handed_back[job] = times + 1
            return Fault.WORKER
        return Fault.SIZE if overflowed else Fault.JOB

    def _probe(self, installation: Installation) -> bool:
        """Whether the toolchain is still installed and works, and the GPU with it."""
        self.refresh()
        toolchain, name, problem = installation.toolchain, installation.name, None
        present = toolchain is None or toolchain in self._installed.toolchains
        gpu = self._installed.gpu if toolchain else None
        lost = gpu_problem(gpu, installation) if gpu else None
        try:
            if present and not lost:
                try_runtime(installation, gpu)
        except TrtqError as error:
            problem = error.message + (f" Try: {error.hint}." if error.hint else "")
        self._probed_at = time.monotonic()
        with self._editing() as found:
            found.gpu = lost if gpu else found.gpu
            found.broken.pop(name, None)
            found.suspects.pop(name, None)
            if problem:
                found.broken[name] = problem
            if lost or problem:
                found.suspects[name] = installation
        return present and not (lost or problem)
