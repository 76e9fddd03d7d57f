"""Runs the jobs of one slot, one at a time. Celery workers and the foreground both use it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cache, partial
from typing import Literal, NamedTuple

from trtq.service.context import Context
from trtq.shared.errors import StoreFull, TrtqError
from trtq.shared.files import explain
from trtq.shared.model.measurements import Cause
from trtq.shared.model.results import Error, Outcome
from trtq.shared.model.routing import Offer, Route
from trtq.shared.model.specs import Spec
from trtq.shared.text import printable, redact
from trtq.storage.leases import Ending
from trtq.storage.queue import ReadyJobs
from trtq.workers.admission import Admitted, read_spec
from trtq.workers.attempt import Attempt
from trtq.workers.handlers import HANDLERS, files_for
from trtq.workers.head_start import runners_for
from trtq.workers.health import Fault, Health
from trtq.workers.heartbeat import Abandoned, Heartbeat, abandon_if
from trtq.workers.host.device_lock import DeviceLock, gpu_beside, sharing
from trtq.workers.host.reservations import is_nearly_full
from trtq.workers.process import Installation, installation_for
from trtq.workers.references import References
from trtq.workers.scratch import scratch
from trtq.workers.turns import Turns

logger = logging.getLogger("trtq.worker")

_MAY_BE_MEMORY = ("toolchain", "build_failed", "engine_rejected", "run_failed", "cuda", "crashed")
"""The errors that a failed allocation may end in, where TensorRT does not name it."""
_NEARLY_FULL = "The GPU's memory is nearly full, which may be why; nvidia-smi shows what holds it."


class Handled(NamedTuple):
    """What became of a claim."""

    state: Literal["succeeded", "failed", "handed back", "dropped"]
    seconds: float
    error: Error | None
    ready: ReadyJobs
    """The jobs that now wait only for a worker."""


class Executor:
    def __init__(self, context: Context, offer: Offer, health: Health | None = None) -> None:
        """The foreground has no `health`, since it has no other worker to hand a job to."""
        self.context, self._health = context, health
        self.store, self.settings = context.store, context.settings
        self.stopping = threading.Event()
        self._gpu = gpu_beside(offer)
        self.runners = runners_for(offer.gpu)
        self._references = References(self.store, self.settings, self.runners, self._gpu)
        self._background = ThreadPoolExecutor(1, "trtq-ahead")

    def warm_up(self, offer: Offer) -> None:
        """Starts a runner for the job that is likeliest to come."""
        self._in_background(self._prepare_for, Route(), offer)

    def _prepare_for(self, route: Route, offer: Offer) -> None:
        if route.admits(offer):
            self.runners.prepare(installation_for(route, offer, self.settings.home))

    def between_measurements(self) -> AbstractContextManager[DeviceLock]:
        """Holds measurements off, for work that belongs to no job."""
        return sharing(self.settings.lock_dir, self._gpu, partial(abandon_if, self.stopping))

    def run(self, admitted: Admitted, report: Callable[[Handled], None]) -> None:
        """Runs a job and its run's next step.

        `report` is called before the wait for the measurements that are next in line.
        """
        claim, leases = admitted.claim, self.store.leases
        heartbeat = Heartbeat(leases, claim, self.stopping, admitted.offer.slots)
        turns = Turns(admitted, heartbeat, leases)
        with closing(admitted), ExitStack() as afterwards:
            afterwards.callback(turns.end, self.stopping)
            with closing(heartbeat):
                handled = self._handle(turns)
            afterwards.callback(report, handled)
            # Before the next measurement, which the step may find needless. A build's step would
            # only wait for its benchmark. Any other that is left out here becomes due.
            fit = self._health is None or self._health.fit
            followed = handled.state == "succeeded" and handled.ready
            if turns.lock.held and fit and not followed and self.store.plans.get(claim.run_id):
                from trtq.service.decisions.driver import advance

                advance(self.context, claim.run_id)

    def _handle(self, turns: Turns) -> Handled:
        claim, heartbeat, started = turns.job.claim, turns.heartbeat, time.monotonic()
        logger.info("Started %s %s", claim.kind, claim.job_id)
        try:
            ending, raised = self._attempt(turns)
            if turns.shared_the_host and _lacked_memory(ending, turns.job):
                self._references.abandon()
                ending, raised = self._attempt(turns, after=ending)
            if self._leaving:
                raise Abandoned  # The signal may have ended its runner, or its reference's.
            if error := ending.error:
                self._references.abandon()
            if error and error.kind != "toolchain" and _may_be_memory(error, turns.job):
                message = f"{error.message} {_NEARLY_FULL}"
                ending.error = error = error.model_copy(update={"message": message})
            if error and (ready := self._hand_back(turns, error, raised)):
                logger.warning("Handed back %s: %s", claim.job_id, error.message)
                return Handled("handed back", time.monotonic() - started, error, ready)
            ready = heartbeat.finish(ending)
        except Abandoned:
            self._references.abandon()
            reason = f"Handed back by {turns.job.offer.name}: it was told to stop."
            with suppress(Abandoned):  # It was cancelled or taken away before.
                if self._leaving and (ready := heartbeat.hand_back(claim.route, reason)):
                    logger.info("Handed back %s: there is no time to finish it", claim.job_id)
                    error = Error(kind="interrupted", message="its worker was told to stop.")
                    return Handled("handed back", time.monotonic() - started, error, ready)
            self.store.leases.hand_back(claim, claim.route, "Interrupted; queued again.", [])
            logger.info("Dropped %s: it was cancelled, or went to another worker", claim.job_id)
            return Handled("dropped", time.monotonic() - started, None, [])
        seconds = time.monotonic() - started
        verdict = f"failed: {error.message}" if error else "succeeded"
        logger.info("Job %s, after %.1f s, %s", claim.job_id, seconds, verdict)
        return Handled("failed" if error else "succeeded", seconds, error, ready)

    @property
    def _leaving(self) -> bool:
        return self._health is not None and self.stopping.is_set()

    def _hand_back(self, turns: Turns, error: Error, raised: Exception | None) -> ReadyJobs:
        """Queues a failed job again, and returns it, if it may fare better elsewhere or later."""
        if self._health is None:
            return []
        claim, offer, heartbeat = turns.job.claim, turns.job.offer, turns.heartbeat
        name, route = offer.name, claim.route
        ran_on = installation_for(route, offer, self.settings.home)
        fault = self._health.fault_of(claim.job_id, error, isinstance(raised, StoreFull), ran_on)
        if fault == Fault.WORKER:
            reason = self._health.problem or error.message
            return heartbeat.hand_back(route, f"Handed back by {name}: {reason}")
        if fault == Fault.SIZE:
            route = route.model_copy(update={"too_big_for": (*route.too_big_for, name)})
            workers = heartbeat.patiently(self.store.fleet.workers)
            if any(worker.live and route.admits(worker) for worker in workers):
                return heartbeat.hand_back(route, f"Queued again: too big for the disk of {name}.")
        return []

    def advance_due(self, run_id: str | None = None) -> None:
        if self.store.plans.due(self.settings.lease / 5, run_id):
            from trtq.service.decisions.driver import advance_due

            with suppress(Abandoned), self.between_measurements():
                advance_due(self.context, run_id)

    def _attempt(
        self, turns: Turns, after: Ending | None = None
    ) -> tuple[Ending, Exception | None]:
        """An attempt `after` one that lacked memory runs alone."""
        attempt, job = None, turns.job
        try:
            turns.begin_again_alone() if after else turns.begin()
            spec = read_spec(job.claim)
            installation = installation_for(job.claim.route, job.offer, self.settings.home)
            look_ahead = partial(self._in_background, self._look_ahead, job, spec, installation)
            with scratch(self.settings.home) as folder:
                attempt = Attempt(
                    context=self.context,
                    runners=self.runners,
                    references=self._references,
                    look_ahead=cache(look_ahead),
                    start_runner=partial(self._in_background, self.runners.prepare, installation),
                    turns=turns,
                    spec=spec,
                    installation=installation,
                    folder=folder,
                )
                if after:
                    attempt.note("Memory was short beside other jobs, so it was run again alone.")
                if after and after.error:
                    attempt.note(f"It had failed there: {after.error.message}")
                with closing(attempt):
                    return HANDLERS[spec.kind](attempt), None
        except Abandoned:
            raise
        except Exception as error:
            return Ending(attempt.outcome() if attempt else Outcome(), _as_error(error)), error

    def _in_background(self, work: Callable[..., None], *arguments: object) -> None:
        """Does work that a measurement must wait for, as it must for the runners that this starts.

        Errors are dropped: whatever is wrong with a job is for its own attempt to report.
        """
        stopping, quiet = self.stopping, self.between_measurements()

        def run() -> None:
            with quiet:
                try:
                    work(*arguments)
                finally:
                    while not (self.runners.settled() or stopping.wait(0.02)):
                        pass

        self._background.submit(run)

    def _look_ahead(self, job: Admitted, spec: Spec, installation: Installation) -> None:
        """Readies a runner and the files for the next job, and the next step, while this job starts."""
        offer, records, only_slot = job.offer, self.store.records, job.offer.slots == 1
        if spec.benchmark_follows or self._health or (spec.cold and only_slot):
            self.runners.prepare(installation)
        # With a slot for each job, the next is about to start in another, with a runner of its own.
        slot_each = job.only_run and records.activity(job.only_run).live <= offer.slots
        wanted = only_slot or not (spec.benchmark_follows or slot_each)
        if wanted and (claim := self.store.leases.peek(offer, job.only_run)):
            self._prepare_for(claim.route, offer)
            if only_slot:  # Otherwise another slot is likely to be fetching them.
                engine = records.engine(claim.engine_id) if claim.engine_id else None
                for digest in files_for(read_spec(claim), engine).values():
                    self.store.artifacts.prefetch(digest)
        # A step holds up the next measurement, and each slot's first would import for a second.
        if self.store.plans.get(job.claim.run_id):
            from trtq.service.decisions.driver import preload

            preload()

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)
        self._references.close()
        self.runners.close()


def _may_be_memory(error: Error, job: Admitted) -> bool:
    used_tensorrt = job.claim.route.tensorrt
    return used_tensorrt and error.kind in _MAY_BE_MEMORY and is_nearly_full(job.offer.gpu)


def _lacked_memory(ending: Ending, job: Admitted) -> bool:
    """Whether the job failed for memory, or went without its reference or second CUDA context."""
    error, accuracy, benchmark = ending.error, ending.outcome.accuracy, ending.outcome.benchmark
    return bool(
        (error and (error.kind == "out_of_memory" or _may_be_memory(error, job)))
        or (accuracy and accuracy.cause == Cause.REFERENCE_DIED)
        or (benchmark and benchmark.mode.state == "as loaded")
    )


def _as_error(error: Exception) -> Error:
    if isinstance(error, OSError):
        explained = explain(error, f"write to '{error.filename}'" if error.filename else "write")
        error = explained if explained.kind == "disk_full" else error
    if isinstance(error, TrtqError):
        return Error(kind=error.kind, message=printable(error.message), hint=error.hint or None)
    logger.error("Unexpected error", exc_info=error)
    message = printable(redact(f"{type(error).__name__}: {error}"))
    return Error(kind="internal", message=message, hint="the worker's log shows where")
