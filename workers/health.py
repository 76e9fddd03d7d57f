"""Whether this worker is fit to take jobs, and whether a failed job was its fault.

A worker with a full disk, a lost GPU or a broken toolchain fails every job at once, and so would
take most of the queue. The error cannot show that, since a bad model causes the same ones. So a
failure is followed by a check of the worker alone, with no job.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto

from trtq.shared.errors import DiskFull
from trtq.shared.model.results import Error
from trtq.shared.model.routing import Offer, Route, Toolchain
from trtq.shared.model.runtimes import TENSORRT
from trtq.shared.settings import Settings
from trtq.shared.values import Json, Value
from trtq.storage.artifacts import Artifacts
from trtq.workers.host.device_lock import gpu_beside
from trtq.workers.host.lock_file import lock_problem
from trtq.workers.host.probes import disk_problem, gpu_problem, runtime_problem
from trtq.workers.host.toolchains import find_toolchains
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


class _Findings(Value):
    disk: str | None = None
    gpu: str | None = None
    broken: dict[str, str] = {}
    """Why each toolchain does not load, by its name."""
    suspects: dict[str, tuple[Toolchain | None, str | None]] = {}
    """What to probe again, to notice a cure, and its folder. None stands for ONNX Runtime."""
    handed_back: dict[str, int] = {}
    changes: int = 0

    @property
    def problem(self) -> str | None:
        return " ".join(filter(None, [self.disk, self.gpu, *self.broken.values()])) or None


def _name(toolchain: Toolchain | None) -> str:
    return toolchain.name if toolchain else ON_CPU.package


class Health:
    """Each slot has one, and what any of them finds holds for all that share its `state`."""

    def __init__(
        self,
        settings: Settings,
        offer: Offer,
        artifacts: Artifacts,
        state: SharedState | None = None,
    ) -> None:
        self._settings, self._installed, self._artifacts = settings, offer, artifacts
        self._state = state or SharedState()
        self._probed_at = 0.0
        self.refresh()
        self.check_disks()

    @property
    def _found(self) -> _Findings:
        with self._state.edit() as state:
            return _Findings.model_validate(state)

    def _record(self, change: Callable[[_Findings], Json]) -> None:
        with self._state.edit() as state:
            before = _Findings.model_validate(state)
            after = before.model_copy(update=change(before))
            changes = before.changes + (after.problem != before.problem)
            state.update(after.to_json(), changes=changes)

    def refresh(self) -> None:
        """Picks up the toolchains that were added or removed."""
        found = tuple(installed.toolchain for installed in find_toolchains(self._settings.home))
        self._installed = self._installed.model_copy(update={"toolchains": found})

    @property
    def problem(self) -> str | None:
        return self._found.problem

    @property
    def changes(self) -> int:
        """How often the problem has changed."""
        return self._found.changes

    @property
    def fit(self) -> bool:
        """Without its default toolchain it is not: jobs that name none would change version."""
        found, needed = self._found, [None, *Route().toolchains(self._installed)[:1]]
        return not (found.disk or found.gpu or any(_name(each) in found.broken for each in needed))

    @property
    def offer(self) -> Offer:
        """An unfit worker keeps its whole offer, so that jobs may be queued for its return."""
        if not ((broken := self._found.broken) and self.fit):
            return self._installed
        working = tuple(each for each in self._installed.toolchains if each.name not in broken)
        return self._installed.model_copy(update={"toolchains": working})

    def check_disks(self) -> str | None:
        """Cheap enough to come before every job."""
        problem = self._disk_problem()
        if problem and self._artifacts.drop_copies():
            problem = self._disk_problem()
        for device in filter(None, ["cpu", gpu_beside(self._installed)]):
            problem = problem or lock_problem(self._settings.lock_dir, device)
        self._record(lambda _: {"disk": problem})
        return problem

    def _disk_problem(self) -> str | None:
        folders = filter(None, [self._settings.home / "scratch", self._artifacts.cache_folder])
        return next(filter(None, map(disk_problem, folders)), None)

    def look_for_cure(
        self, quiet: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> None:
        """`quiet` keeps a probe from overlapping a measurement."""
        if self.check_disks() or time.monotonic() - self._probed_at < self._settings.lease:
            return
        for toolchain, path in self._found.suspects.values():
            with quiet():
                self._probe(
                    toolchain,
                    Installation(TENSORRT, toolchain.flavour, path) if toolchain else ON_CPU,
                )

    def fault_of(
        self,
        job_id: str,
        error: Error,
        in_store: bool,
        toolchain: Toolchain | None,
        installation: Installation,
    ) -> Fault:
        """Call it once the job's runner and scratch folder are gone, while it holds the device.

        `in_store`: a shared disk was full.
        """
        overflowed = error.kind == DiskFull.kind and not in_store
        times = self._found.handed_back.get(job_id, 0)
        # Only the first time, since the job fills the cache again by itself.
        made_room = overflowed and not times and self._artifacts.drop_copies()
        worth_a_probe = error.kind not in _NOT_WORTH_A_PROBE
        at_fault = (
            self.check_disks()
            or made_room
            or (worth_a_probe and not self._probe(toolchain, installation))
        )
        if at_fault and times < _MOST_HAND_BACKS:
            self._record(lambda found: {"handed_back": found.handed_back | {job_id: times + 1}})
            return Fault.WORKER
        return Fault.SIZE if overflowed else Fault.JOB

    def _probe(self, toolchain: Toolchain | None, installation: Installation) -> bool:
        """Whether the toolchain is still installed and works, and the GPU with it."""
        self.refresh()
        present = toolchain is None or toolchain in self._installed.toolchains
        gpu, name = self._installed.gpu if toolchain else None, _name(toolchain)
        lost = gpu_problem(gpu, installation) if gpu else None
        problem = runtime_problem(installation, toolchain, gpu) if present and not lost else None
        self._probed_at = time.monotonic()

        def change(found: _Findings) -> Json:
            broken = {each: why for each, why in found.broken.items() if each != name}
            suspects = {each: what for each, what in found.suspects.items() if each != name}
            if problem:
                broken[name] = problem
            if lost or problem:
                suspects[name] = toolchain, installation.path
            return {"gpu": lost if gpu else found.gpu, "broken": broken, "suspects": suspects}

        self._record(change)
        return present and not (lost or problem)
