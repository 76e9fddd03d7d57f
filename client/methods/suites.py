"""Suites, with their baselines, history and schedules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trtq.client.base import ClientBase
from trtq.client.routes import local, route
from trtq.service.control import require_own
from trtq.service.decisions.suite.result import FailOn, SuiteResult
from trtq.service.waiting import WaitTimeout
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.files import PathLike
from trtq.shared.model.access import Role
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule
from trtq.shared.stats.policy import THRESHOLD
from trtq.shared.text import counted
from trtq.shared.values import Json

if TYPE_CHECKING:
    from trtq.client.remote.calls import Remote

_DELIVERY = ("max_wait", "markdown", "junit", "webhook", "webhook_on", "fail_on")


def _wait_and_deliver(remote: Remote, operation: ApiOperation, given: Json) -> SuiteResult:
    """The reports are written here and the webhook is called from here, not by the server."""
    from trtq.service.suites.runs import Delivery

    delivery, run_id = Delivery(**{name: given[name] for name in _DELIVERY if name in given}), ""
    try:
        with remote.starting(operation, given) as (_, run_id, position):
            remote.follow(run_id, delivery.max_wait, after=position)
    except WaitTimeout:
        reply = remote.connection.ask("POST", f"/suites/{run_id}/cut-short", harmless=True)
        dropped = counted(reply["result"], "job")
        remote.tell(f"Out of time after {delivery.max_wait:g} s: cancelled {dropped}.")
    except KeyboardInterrupt:
        if run_id:
            remote.tell(f"Finished rounds are kept: trtq suite resume {run_id[:8]}")
        raise
    return delivery.deliver(remote.context, remote.decision(operation, run_id))


_DELIVERED: Json = dict.fromkeys(_DELIVERY, Use.NOT_SENT)
_DELIVERED |= {"remotely": _wait_and_deliver, "reports": {"markdown": "# Suite ", "junit": ""}}


class SuiteMethods(ClientBase):
    @route("POST /suites/run", Role.SUBMIT, starts_run=True, file=Use.SUITE, **_DELIVERED)
    def run_suite(
        self,
        file: PathLike,
        *,
        fresh: bool = False,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        max_wait: float | None = None,
        markdown: PathLike | None = None,
        junit: PathLike | None = None,
        webhook: str | None = None,
        webhook_on: str = "always",
        fail_on: FailOn = "undecided",
        **options: Any,
    ) -> SuiteResult:
        """Runs a suite and judges every cell. `options` win over the file's.

        Unless `fresh`, it resumes an interrupted run of the same suite from the last 12 hours.
        A `trial` changes neither the baselines nor the history. `cells` names the only ones to run.
        A cell that has not changed is only measured, unless `rebuild`. With `fail_on` or
        `webhook_on` set to "regression", a new cell or an inconclusive time raises no alarm.
        """
        from trtq.service.decisions.suite.planning import SuiteRequest
        from trtq.service.suites.runs import Delivery, finish, start

        request = SuiteRequest(file, options, trial, cells, rebuild)
        delivery = Delivery(max_wait, markdown, junit, webhook, webhook_on, fail_on)
        return finish(self.context, start(self.context, request, fresh), delivery)

    @route("POST /suites/start", Role.SUBMIT, starts_run=True, file=Use.SUITE)
    def start_suite(
        self,
        file: PathLike,
        *,
        fresh: bool = False,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        **options: Any,
    ) -> str:
        """Queues a suite and returns its run's id at once. `resume_suite` gives the result."""
        from trtq.service.decisions.suite.planning import SuiteRequest
        from trtq.service.suites.runs import start_detached

        request = SuiteRequest(file, options, trial, cells, rebuild)
        return start_detached(self.context, request, fresh)

    @route("POST /suites/estimate", Role.SUBMIT, file=Use.SUITE)
    def estimate_suite(
        self,
        file: PathLike,
        *,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        **options: Any,
    ) -> WorkEstimate:
        """What a new run of the suite would build and measure, and for how long. It starts nothing."""
        from trtq.service.decisions.suite.planning import SuiteRequest, propose

        proposal = propose(self.context, SuiteRequest(file, options, trial, cells, rebuild))
        assert proposal.estimate
        return proposal.estimate

    @route("POST /suites/{id}/resume", Role.SUBMIT, **_DELIVERED)
    def resume_suite(
        self,
        id: str = "last",
        *,
        max_wait: float | None = None,
        markdown: PathLike | None = None,
        junit: PathLike | None = None,
        webhook: str | None = None,
        webhook_on: str = "always",
        fail_on: FailOn = "undecided",
    ) -> SuiteResult:
        """Runs what is left of a suite's run, if anything is, and gives its result."""
        from trtq.service.suites.runs import Delivery, resume

        return resume(
            self.context, id, Delivery(max_wait, markdown, junit, webhook, webhook_on, fail_on)
        )

    @route("POST /suites/{id}/cut-short", Role.SUBMIT)
    def _cut_short(self, id: str) -> int:
        """Judges a suite's run now, with the jobs that are left as missing. Gives their number."""
        from trtq.service.suites.runs import cut_short, suite_run_id

        require_own(self.context, run_id := suite_run_id(self.context.store, id))
        return cut_short(self.context, run_id)

    @route("GET /baselines", Role.READ)
    def baselines(self, name: str | None = None, *, history: bool = False) -> list[Baseline]:
        """The current baselines, and with `history` those that they replaced."""
        return list(self.context.store.baselines.list(name, history))

    @route("POST /baselines", Role.ADMIN)
    def set_baseline(self, name: str, id: str, *, note: str = "") -> Baseline:
        """Names a run, a job or `ID:CELL`, for `compare`. gc keeps its files."""
        from trtq.service.suites import baselines

        return baselines.set_baseline(self.context, name, id, note)

    @route("POST /suites/{id}/promote", Role.ADMIN)
    def promote(
        self, id: str = "last", *, cells: Sequence[str] = (), note: str = ""
    ) -> list[Baseline]:
        """Makes a suite's run the baseline of these cells, or of all that ran whole and right.

        `last` is the newest run that was not a trial, and a suite's name is the newest of its own.
        """
        from trtq.service.suites import baselines

        return baselines.promote(self.context, id, cells, note)

    @route("DELETE /baselines", Role.ADMIN)
    def remove_baseline(self, name: str, *, cell: str | None = None) -> list[Baseline]:
        """Ends a baseline, or one cell's. It stays in the history."""
        from trtq.service.suites import baselines

        return baselines.remove_baseline(self.context, name, cell)

    @route("GET /cells", Role.READ)
    def cells(self, suite: str | None = None) -> list[HistoryPoint]:
        """The latest point of every cell that has a history."""
        return list(self.context.store.baselines.latest_points(suite))

    @route("GET /history", Role.READ)
    def history(
        self, cell: str, *, suite: str | None = None, limit: int = 365, threshold: float = THRESHOLD
    ) -> History:
        """A cell over its latest runs. `cell` is its name, or words that only its name holds."""
        from trtq.service.suites.history import history

        return history(self.context.store, cell, suite, limit, threshold)

    @route("POST /schedules", Role.ADMIN, file=Use.SUITE)
    def add_schedule(
        self,
        file: PathLike,
        cron: str,
        *,
        timezone: str = "UTC",
        name: str | None = None,
        rebuild: bool = False,
    ) -> Schedule:
        """Replaces any schedule of that name. The scheduler reads the file anew at each turn.

        A server keeps the suite and the files that it names as they are now.
        """
        from trtq.service.suites import schedules

        return schedules.add(self.context, file, cron, timezone, name, rebuild)

    @route("DELETE /schedules", Role.ADMIN)
    def remove_schedule(self, name: str) -> None:
        """Ends a schedule. Its runs and baselines stay."""
        from trtq.service.suites import schedules

        schedules.remove(self.context, name)

    @route("GET /schedules", Role.READ)
    def schedules(self) -> list[Schedule]:
        """Every schedule, with its next time and its last run."""
        return list(self.context.store.schedules.list())

    @local("schedule run")
    def run_due_schedules(
        self, *, webhook: str | None = None, webhook_on: str = "always"
    ) -> list[str]:
        """One tick of a scheduler: reports what has ended, and returns the runs that it started."""
        from trtq.service.suites import schedules
        from trtq.service.suites.notifications import Webhook

        return schedules.tick(self.context, Webhook(webhook, webhook_on))

    @local("schedule run")
    def run_scheduler(self, *, webhook: str | None = None, webhook_on: str = "always") -> None:
        """Makes this process a scheduler, until SIGTERM or Ctrl-C."""
        from trtq.service.suites.notifications import Webhook
        from trtq.workers.scheduler import serve

        serve(self.context, Webhook(webhook, webhook_on))
