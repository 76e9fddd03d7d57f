"""Whether a worker that has jobs in hand takes one more.

It claims only what it can start at once, so that the job stays open to other workers, and to be
overtaken by a more urgent one. A worker with no job always claims, and then waits for room.
"""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import Enum, auto

from pydantic import ValidationError

from trtq.shared.errors import JobFailure
from trtq.shared.model.routing import Gpu, Offer, Toolchain
from trtq.shared.model.specs import ENGINE_FILE, Spec
from trtq.shared.settings import Settings
from trtq.storage.leases import Claim
from trtq.storage.store import Store
from trtq.workers.host.device_lock import DeviceLock, gpu_beside
from trtq.workers.host.lock_file import Topic, position_of
from trtq.workers.host.reservations import ALL, Need, Reservation

# Estimates. A job that runs out of memory beside others is run again alone.
_RUNNER = Need(host=512 << 20, gpu=768 << 20)
_COPIES_OF_THE_WEIGHTS = Need(host=6, gpu=2)
_LONG_MEASUREMENT_SECONDS = 10
"""Beside one, a job that is prepared would only wait, while another worker could have run it."""


def builds_alone(spec: Spec, toolchain: Toolchain | None, gpu: Gpu | None) -> bool:
    """Whether the builder may time kernels on the GPU, and so needs quiet and all its memory."""
    return bool(spec.kind == "build" and toolchain and gpu and spec.may_time_kernels(toolchain))


def need_of(spec: Spec, toolchain: Toolchain | None, gpu: Gpu | None, weights: int) -> Need:
    """The memory to reserve. A build gets as much as its benchmark, which can thus follow it."""
    options, on_gpu = spec.options, bool(toolchain and gpu)
    need = Need(
        _RUNNER.host + _COPIES_OF_THE_WEIGHTS.host * weights,
        _RUNNER.gpu + _COPIES_OF_THE_WEIGHTS.gpu * weights if on_gpu else 0,
    )
    seconds = (options.duration or 0) + options.warmup_ms / 1000
    alone = spec.kind == "benchmark" and (spec.alone or seconds >= _LONG_MEASUREMENT_SECONDS)
    # A refit has no turn in which to make up for verifying launches that neighbours crowded out.
    if alone or spec.kind == "refit" or builds_alone(spec, toolchain, gpu):
        return need._replace(gpu=ALL) if on_gpu else need._replace(host=ALL)
    return need


def read_spec(claim: Claim) -> Spec:
    with suppress(ValidationError):
        spec = Spec.model_validate(claim.spec)
        if spec.version <= Spec.model_fields["version"].default and spec.options:
            return spec
    raise JobFailure(
        "schema_mismatch",
        "the job comes from a newer trtq than this worker's.",
        "upgrade trtq on the worker (pip install --upgrade), then trtq retry",
    )


class Refusal(Enum):
    NO_ROOM = auto()
    """It must wait until a job in hand has ended, or a measurement has."""
    NOT_NEXT = auto()
    """It was taken meanwhile, or a more urgent one came."""


@dataclass(frozen=True)
class Admitted:
    claim: Claim
    offer: Offer
    only_run: str | None
    """The one run whose jobs this worker takes, if it takes no others."""
    lock: DeviceLock
    reservation: Reservation

    def close(self) -> None:
        self.reservation.close()
        self.lock.close()


class Admission:
    def __init__(self, store: Store, settings: Settings, offer: Offer, instance: str) -> None:
        """`instance` tells this worker from another of its name, as two foreground commands are."""
        self._store, self._folder = store, settings.lock_dir
        self._gpu, self._position = gpu_beside(offer), position_of(offer.name, instance)

    def admit(self, job: Claim, offer: Offer, run_id: str | None = None) -> Admitted | Refusal:
        """Claims a job that `Leases.peek` gave."""
        with ExitStack() as undo:
            lock = DeviceLock(self._folder, self._gpu)
            reservation = Reservation(self._folder, offer.gpu)
            undo.callback(lock.close)
            undo.callback(reservation.close)
            # A lock that cannot be opened is for the job's attempt to report.
            with suppress(JobFailure):
                busy = lock.cpu.has(Topic.WORKER, self._position)
                if busy and lock.wanted:
                    return Refusal.NO_ROOM
                reservation.ask(self._need(job, offer))
                if busy and not reservation.granted:
                    return Refusal.NO_ROOM
                lock.cpu.mark(Topic.WORKER, self._position)
            if (claim := self._store.leases.claim(offer, run_id, only=job.job_id)) is None:
                return Refusal.NOT_NEXT
            undo.pop_all()
            return Admitted(claim, offer, run_id, lock, reservation)

    def _need(self, job: Claim, offer: Offer) -> Need:
        try:
            spec = read_spec(job)
        except JobFailure:
            return Need(0, 0)
        files = spec.model.files if spec.model else spec.files_in(ENGINE_FILE)
        toolchain = job.route.toolchains(offer)[0] if job.route.tensorrt else None
        return need_of(spec, toolchain, offer.gpu, self._store.artifacts.size(files.values()))
