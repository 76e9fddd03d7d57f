"""Adds schedules, and does what a scheduler does at each tick."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from trtq.service import dispatch
from trtq.service.context import Context
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.running import decision_of
from trtq.service.decisions.suite.file import read_suite
from trtq.service.decisions.suite.planning import SuiteRequest, propose
from trtq.service.decisions.suite.projects import checked_project
from trtq.service.decisions.suite.result import SuiteResult
from trtq.service.rounds.evidence import tally
from trtq.service.suites.notifications import Webhook, notify, notify_result
from trtq.service.suites.runs import announce, cut_short
from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput, JobFailure, NotFound, TrtqError, Unreachable, suggest
from trtq.shared.files import PathLike
from trtq.shared.model.suites import Schedule
from trtq.shared.text import lines, printable, redact

_HINT = 'minute hour day month weekday, such as "0 2 * * *" for 02:00 every day'
_NICKNAMES = {
    "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *",
}  # fmt: skip


def add(
    context: Context, file: PathLike, cron: str, timezone: str, name: str | None, rebuild: bool
) -> Schedule:
    suite, schedules = read_suite(file), context.store.schedules
    received = context.received
    schedule = Schedule(
        name=printable(name or suite.name),
        cron=" ".join(cron.split()),
        timezone=timezone,
        file=printable(context.as_given(str(Path(file).expanduser().absolute()))),
        files=dict(received.files) if received else None,
        rebuild=rebuild,
        project=checked_project(context, suite, file),
        next_at=next_due(cron, timezone, schedules.now()),
    )
    for old in schedules.list():
        if old.name == schedule.name and old.project not in (None, schedule.project):
            raise BadInput(
                f"the schedule '{old.name}' belongs to the project '{old.project}'.",
                'give this suite its own name = "…", or end that one: trtq schedule remove NAME',
            )
    if schedule.files:
        context.store.artifacts.touch(schedule.files.values())
        context.observer.message(
            f"The server keeps '{schedule.file}' and the files that it names as they are now. "
            "After a change to them, add the schedule again."
        )
    schedules.put(schedule)
    return schedule


def remove(context: Context, name: str) -> None:
    if not context.store.schedules.remove(printable(name)):
        near = suggest(name, [schedule.name for schedule in context.store.schedules.list()])
        raise NotFound(f"there is no schedule '{name}'.{near}", "trtq schedule list")


def tick(context: Context, webhook: Webhook) -> list[str]:
    """Reports the runs that have ended, and starts those that are due. Returns the new runs' ids."""
    schedules = context.store.schedules
    due = schedules.due()
    for schedule in schedules.unreported():
        run_id = schedule.last_run_id
        assert run_id
        if any(each.last_run_id == run_id for each in due):
            cut_short(context, run_id)  # A run has until its next turn.
        if not context.store.records.activity(run_id).ended:
            if context.foreground:
                context.local.keep_going(run_id)  # The last scheduler may have died too soon.
        elif schedules.claim_report(schedule):
            _report(context, schedule, run_id, webhook)
            schedules.reported(schedule)
    started = (_take_turn(context, schedule, webhook) for schedule in due)
    return [run_id for run_id in started if run_id]


def _take_turn(context: Context, schedule: Schedule, webhook: Webhook) -> str | None:
    """The turn is claimed in the transaction that saves its run, so a kill cannot lose it."""
    schedules = context.store.schedules
    # Turns that passed with no scheduler running make one run, not one each.
    next_at = next_due(schedule.cron, schedule.timezone, schedules.now())
    try:
        proposal = _propose(context, schedule)
    except Unreachable:
        raise  # The turn stays due, so the next tick tries again.
    except TrtqError as error:
        problem = printable(redact(error.message))
        if schedules.fail_turn(schedule, next_at, problem):
            _tell(context, webhook, f"Suite {schedule.name} did not start: {problem}", error)
        return None
    run = proposal.run
    ready = schedules.start_turn(schedule, next_at, run, proposal.plan.to_json(), proposal.jobs)
    if ready is None:
        return None
    announce(context, proposal)
    dispatch.wake(context, run.id, ready)
    dispatch.detach(context, run.id)
    return run.id


def _propose(context: Context, schedule: Schedule) -> Proposal:
    if schedule.files is None:
        return propose(context, SuiteRequest(schedule.file, rebuild=schedule.rebuild))
    with context.receiving(schedule.files) as received:
        received.lay_out()
        file = received.visit(schedule.file, Use.SUITE)
        return propose(context, SuiteRequest(file, rebuild=schedule.rebuild))


def _report(context: Context, schedule: Schedule, run_id: str, webhook: Webhook) -> None:
    try:
        result = decision_of(context, run_id, SuiteResult)
    except JobFailure as error:
        link = context.settings.link_to_run(run_id) or f"trtq show {run_id[:8]}"
        _tell(context, webhook, lines(f"Suite {schedule.name}: {error.message}", link), error)
        return
    context.observer.message(f"Suite {result.name}, run {result.id[:8]}: {tally(result.counts)}.")
    notify_result(context, webhook, result)


def _tell(context: Context, webhook: Webhook, text: str, error: TrtqError) -> None:
    context.observer.message(text)
    notify(context.observer, webhook.url, text, {"exit_code": error.exit_code})


def next_due(expression: str, timezone: str, after: datetime) -> datetime:
    """When a cron expression is next due. A time that the clocks skip or repeat is due once."""
    # Celery's crontab wants both the day of the month and of the week to match; cron takes either.
    # A range that ends on Sunday ends on day 7.
    fields = _NICKNAMES.get(expression.strip(), expression).lower().replace("-sun", "-7").split()
    if len(fields) != 5:
        raise BadInput(f"'{expression}' is not a cron expression of five fields.", _HINT)
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"there is no time zone '{timezone}'.", "UTC, or Europe/Paris") from None
    try:
        return next(CronSim(" ".join(fields), after.astimezone(zone))).astimezone(UTC)
    except CronSimError as error:
        raise BadInput(f"'{expression}' has a {str(error).lower()}.", _HINT) from None
    except StopIteration:
        raise BadInput(f"'{expression}' is never due.", "choose a day that the month has") from None
