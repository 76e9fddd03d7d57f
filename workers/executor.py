"""Runs the jobs of one slot, one at a time. Celery workers and the foreground both use it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cache
from typing import Literal, NamedTuple

from trtq.service.context import Context
from trtq.shared.errors import StoreFull, TrtqError
from trtq.shared.files import explain
from trtq.shared.model.measurements import Cause
from trtq.shared.model.results import Error, Outcome
from trtq.shared.model.routing import Offer, Route
from trtq.shared.model.specs import Spec
from trtq.shared.text import printable, redact
from trtq.storage.leases import Claim, Ending
from trtq.storage.queue import ReadyJobs
from trtq.workers.admission import Admitted, read_spec
from trtq.workers.attempt import Attempt
from trtq.workers.handlers import HANDLERS, files_for
from trtq.workers.health import Fault, Health
from trtq.workers.heartbeat import Abandoned, Heartbeat
from trtq.workers.host.device_lock import DeviceLock, gpu_beside, sharing
from trtq.workers.host.toolchains import find_toolchains
from trtq.workers.process import Installation, Runners, runtime_for
from trtq.workers.references import References
from trtq.workers.scratch import scratch
from trtq.workers.turns import Turns

logger = logging.getLogger("trtq.worker")


class Handled(NamedTuple):
    """What became of a claim."""

    state: Literal["succeeded", "failed", "handed back", "dropped"]
    seconds: float
    error: Error | None
    ready: ReadyJobs
    """The jobs that now wait only for a worker."""


class Executor:
    def __init__(
        self,
        context: Context,
        offer: Offer,
        runners: Runners | None = None,
        health: Health | None = None,
    ) -> None:
        """The foreground has no `health`, since it has no other worker to hand a job to."""
        self.context, self.offer, self._health = context, offer, health
        self.store, self.settings = store, settings = context.store, context.settings
        self.stopping = threading.Event()
        self._gpu = gpu_beside(offer)
        self._runners = runners or Runners(offer.gpu)
        self._references = References(store, settings, self._runners, self._gpu)
        self._background = ThreadPoolExecutor(1, "trtq-ahead")
        self.refresh()

    def refresh(self) -> None:
        """Picks up toolchains that were added since the start."""
        toolchains = tuple(installed.toolchain for installed in find_toolchains(self.settings.home))
        self.offer = self.offer.model_copy(update={"toolchains": toolchains})

    def warm_up(self) -> None:
        """Starts a runner for the job that is likeliest to come."""
        self._in_background(lambda: self._prepare_for(Route()))

    def _prepare_for(self, route: Route) -> None:
        if route.admits(offer := self.offer):
            self._runners.prepare(runtime_for(route, offer, self.settings.home)[1])

    def drop_spares(self) -> None:
        self._runners.drop_spares()

    def between_measurements(self) -> AbstractContextManager[DeviceLock]:
        """For work that belongs to no job."""
        stopping = self.stopping

        def check() -> None:
            if stopping.is_set():
                raise Abandoned

        return sharing(self.settings.lock_dir, self._gpu, check)

    def run(
        self, admitted: Admitted, run_id: str | None, report: Callable[[Handled], None]
    ) -> None:
        """Runs a job and its run's next step. With `run_id`, it looks ahead only in that run.

        `report` is called before the wait for the measurements that are next in line.
        """
        claim, leases = admitted.claim, self.store.leases
        heartbeat = Heartbeat(leases, claim, self.stopping, self.offer.slots)
        turns = Turns(admitted, heartbeat, leases, self.offer)
        with closing(admitted), ExitStack() as afterwards:
            afterwards.callback(turns.end, self.stopping)
            with closing(heartbeat):
                handled = self._handle(claim, heartbeat, turns, run_id)
            afterwards.callback(report, handled)
            # Before the next measurement, which the step may find needless. A build's step would
            # only wait for its benchmark. Any other that is left out here becomes due.
            fit = self._health is None or self._health.fit
            if turns.held and fit and not (handled.state == "succeeded" and handled.ready):
                self._advance(claim.run_id)

    def _handle(
        self, claim: Claim, heartbeat: Heartbeat, turns: Turns, run_id: str | None
    ) -> Handled:
        logger.info("Started %s %s", claim.kind, claim.job_id)
        started = time.monotonic()
        try:
            ending, raised = self._attempt(claim, heartbeat, turns, run_id)
            if turns.shared_the_host and _lacked_memory(ending):
                self._references.abandon()
                ending, raised = self._attempt(claim, heartbeat, turns, run_id, alone=True)
            if self._leaving:
                raise Abandoned  # The signal may have ended its runner, or its reference's.
            if error := ending.error:
                self._references.abandon()
            if error and (ready := self._hand_back(claim, heartbeat, error, raised)):
                logger.warning("Handed back %s: %s", claim.job_id, error.message)
                return Handled("handed back", time.monotonic() - started, error, ready)
            ready = heartbeat.finish(ending)
        except Abandoned:
            self._references.abandon()
            if self._leaving and (ready := self._give_up(claim, heartbeat)):
                error = Error(kind="interrupted", message="its worker was told to stop.")
                return Handled("handed back", time.monotonic() - started, error, ready)
            self.store.leases.hand_back(claim, claim.route, "Interrupted; queued again.", [])
            logger.info("Dropped %s: it was cancelled, or went to another worker", claim.job_id)
            return Handled("dropped", time.monotonic() - started, None, [])
        seconds, verdict = (
            time.monotonic() - started,
            f"failed: {error.message}" if error else "succeeded",
        )
        logger.info("Job %s, after %.1f s, %s", claim.job_id, seconds, verdict)
        return Handled("failed" if error else "succeeded", seconds, error, ready)

    @property
    def _leaving(self) -> bool:
        return self._health is not None and self.stopping.is_set()

    def _give_up(self, claim: Claim, heartbeat: Heartbeat) -> ReadyJobs:
        """Hands a job back for lack of time, unless it was cancelled or taken away before."""
        with suppress(Abandoned):
            reason = f"Handed back by {self.offer.name}: it was told to stop."
            ready = heartbeat.hand_back(claim.route, reason)
            logger.info("Handed back %s: there is no time to finish it", claim.job_id)
            return ready
        return []

    def _hand_back(
        self, claim: Claim, heartbeat: Heartbeat, error: Error, raised: Exception | None
    ) -> ReadyJobs:
        """Queues a failed job again, and returns it, if it may fare better elsewhere or later."""
        if self._health is None:
            return []
        name, route = self.offer.name, claim.route
        ran_on = runtime_for(route, self.offer, self.settings.home)
        fault = self._health.fault_of(claim.job_id, error, isinstance(raised, StoreFull), *ran_on)
        if fault == Fault.WORKER:
            reason = self._health.problem or error.message
            return heartbeat.hand_back(route, f"Handed back by {name}: {reason}")
        if fault == Fault.SIZE:
            route = route.model_copy(update={"too_big_for": (*route.too_big_for, name)})
            workers = heartbeat.patiently(self.store.fleet.workers)
            if any(worker.live and route.admits(worker) for worker in workers):
                return heartbeat.hand_back(route, f"Queued again: too big for the disk of {name}.")
        return []

    def _get_ready_to_decide(self, run_id: str) -> None:
        """A step holds up the next measurement, and each slot's first would import for a second."""
        if self.store.plans.get(run_id):
            from trtq.service.decisions.driver import preload

            preload()

    def _advance(self, run_id: str) -> None:
        if self.store.plans.get(run_id):
            from trtq.service.decisions.driver import advance

            advance(self.context, run_id)

    def advance_due(self, run_id: str | None = None) -> None:
        if self.store.plans.due(self.settings.lease / 5, run_id):
            from trtq.service.decisions.driver import advance_due

            with suppress(Abandoned), self.between_measurements():
                advance_due(self.context, run_id)

    def _attempt(
        self,
        claim: Claim,
        heartbeat: Heartbeat,
        turns: Turns,
        run_id: str | None,
        alone: bool = False,
    ) -> tuple[Ending, Exception | None]:
        attempt, offer = None, self.offer
        try:
            turns.begin_again_alone() if alone else turns.begin()
            spec = read_spec(claim)
            toolchain, installation = runtime_for(claim.route, offer, self.settings.home)

            def get_ready() -> None:
                self._look_ahead(spec, installation, run_id)
                self._get_ready_to_decide(claim.run_id)

            @cache
            def look_ahead() -> None:
                self._in_background(get_ready)

            def start_runner() -> None:
                self._in_background(lambda: self._runners.prepare(installation))

            with scratch(self.settings.home) as folder:
                attempt = Attempt(
                    store=self.store,
                    settings=self.settings,
                    offer=offer,
                    runners=self._runners,
                    references=self._references,
                    look_ahead=look_ahead,
                    start_runner=start_runner,
                    turns=turns,
                    heartbeat=heartbeat,
                    job_id=claim.job_id,
                    engine_id=claim.engine_id,
                    spec=spec,
                    toolchain=toolchain,
                    installation=installation,
                    folder=folder,
                )
                if alone:
                    attempt.note("It lacked memory beside other jobs, so it was run again alone.")
                with closing(attempt):
                    return HANDLERS[spec.kind](attempt), None
        except Abandoned:
            raise
        except Exception as error:
            return Ending(attempt.outcome() if attempt else Outcome(), _as_error(error)), error

    def _in_background(self, work: Callable[[], None]) -> None:
        """A measurement waits for it, and for the imports of the runners that it starts."""
        stopping, quiet = self.stopping, self.between_measurements()

        def run() -> None:
            # Whatever is wrong with a job is for its own attempt to report.
            with suppress(Abandoned, TrtqError, OSError), quiet:
                try:
                    work()
                finally:
                    while not (self._runners.settled() or stopping.wait(0.02)):
                        pass

        self._background.submit(run)

    def _look_ahead(self, spec: Spec, installation: Installation, run_id: str | None) -> None:
        """Readies a runner and the files for the next job, while this one starts."""
        only_slot = self.offer.slots == 1
        if spec.benchmark_follows or self._health or (spec.cold and only_slot):
            self._runners.prepare(installation)
        if not only_slot and (spec.benchmark_follows or self._has_a_slot_for_each_job(run_id)):
            return
        if claim := self.store.leases.peek(self.offer, run_id):
            self._prepare_for(claim.route)
            if only_slot:  # Otherwise another slot is likely to be fetching them.
                engine = self.store.records.engine(claim.engine_id) if claim.engine_id else None
                for digest in files_for(read_spec(claim), engine).values():
                    self.store.artifacts.prefetch(digest)

    def _has_a_slot_for_each_job(self, run_id: str | None) -> bool:
        """The next in the queue is then about to start in another slot, with a runner of its own."""
        return bool(run_id and self.store.records.activity(run_id).live <= self.offer.slots)

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)
        self._references.close()
        self._runners.close()


def _lacked_memory(ending: Ending) -> bool:
    """A job may also pass without its reference, or without a second CUDA context."""
    accuracy, benchmark = ending.outcome.accuracy, ending.outcome.benchmark
    return bool(
        (ending.error and ending.error.kind == "out_of_memory")
        or (accuracy and accuracy.cause == Cause.REFERENCE_DIED)
        or (benchmark and benchmark.mode.state == "as loaded")
    )


def _as_error(error: Exception) -> Error:
    if (
        isinstance(error, OSError)
        and (
            full := explain(error, f"write to '{error.filename}'" if error.filename else "write")
        ).kind
        == "disk_full"
    ):
        error = full
    if isinstance(error, TrtqError):
        return Error(kind=error.kind, message=printable(error.message), hint=error.hint or None)
    logger.error("Unexpected error", exc_info=error)
    message = printable(redact(f"{type(error).__name__}: {error}"))
    return Error(kind="internal", message=message, hint="the worker's log shows where")
