"""Rewrites what earlier releases stored, once, so that no other code need ask how old a row is.

The steps run on today's tables and the release's views, and read the rows in batches.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from sqlalchemy.orm.attributes import flag_modified
from sqlmodel import Session, col, select, text, update
from sqlmodel.sql.expression import SelectOfScalar

from trtq.shared.model.measurements import Cause, Environment
from trtq.shared.model.results import Engine, Error, Outcome
from trtq.shared.model.routing import Route
from trtq.shared.values import Json
from trtq.storage.leases import parse_route
from trtq.storage.matrix import entry_columns
from trtq.storage.tables import EngineRow, JobRow, PlanRow, PointRow, RunRow, WorkerRow
from trtq.storage.wrong_engines import record_check

T = TypeVar("T")

_BATCH = 200
_NEVER_DECIDED = Error(
    kind="undecided",
    message="its command stopped before it had decided, and that trtq kept no plan to resume.",
    hint="run the command again",
)
_NOT_CONTROLLED = "not controlled"
_SHARES_OF_THE_PASS = "The layers' shares are of the change in the separate pass that timed them."
_CAUSES = {
    "--no-verify was given": Cause.NOT_ASKED,
    "there is no ONNX model": Cause.NO_MODEL,
    "ONNX Runtime cannot run": Cause.REFERENCE_CANNOT_RUN,
    "the output '": Cause.REFERENCE_CANNOT_RUN,
    "": Cause.REFERENCE_DIED,  # Any other reason told how the reference's process had failed.
}
"""By how the reason begins, which is all that e833d1a stored."""


def _each(session: Session, query: SelectOfScalar[T]) -> Iterator[T]:
    """Saves the changes to each batch before it reads the next."""
    for batch in session.exec(query.execution_options(yield_per=_BATCH)).partitions():
        yield from batch
        session.flush()


def _documents(session: Session, column: Any) -> Iterator[tuple[Any, Json]]:
    """Each row that has a document in this column, the oldest first. Changes to it are saved."""
    query = select(column.class_).where(column.is_not(None)).order_by(*column.table.primary_key)
    for row in _each(session, query):
        before = repr(document := getattr(row, column.key))
        yield row, document
        if repr(document) != before:
            flag_modified(row, column.key)


def _add_plans(session: Session) -> None:
    """Gives each decision its row. Only a suite can go on, since its request is its plan."""
    old_view = session.connection().execute(text("SELECT run_id, verdict FROM trtq_runs"))
    verdicts = {row.run_id: row.verdict for row in old_view}
    kinds = "compare", "suite", "sweep", "bisect", "locate"
    for run in _each(session, select(RunRow).where(col(RunRow.kind).in_(kinds))):
        plan = PlanRow(run_id=run.id, state="open", revision=0, ended_jobs=0, stepped_at=0)
        plan.plan = run.request if run.kind == "suite" else None
        if run.decision:
            plan.state, plan.verdict = "decided", verdicts[run.id]
        elif session.exec(select(JobRow.id).filter_by(run_id=run.id, status="cancelled")).first():
            plan.state = "cancelled"
        elif not plan.plan:
            plan.state, plan.error = "failed", _NEVER_DECIDED.to_json()
        session.add(plan)
    session.exec(update(WorkerRow).values(up_at=WorkerRow.heartbeat_at))


def _enter_results(session: Session) -> None:
    """Enters results in the matrix, by today's rule, so that old and new ones meet in one entry."""
    session.connection().execute(text("DROP INDEX IF EXISTS ix_jobs_cell_key"))
    for job in _each(session, select(JobRow).filter_by(kind="benchmark")):
        outcome = Outcome.model_validate(job.outcome or {})
        job.sqlmodel_update(entry_columns(job, outcome, state=_NOT_CONTROLLED))


def _complete_jobs(session: Session) -> None:
    """Says why outputs were not verified, and that no GPU state was set. Marks the wrong engines."""
    for job, outcome in _documents(session, JobRow.outcome):
        accuracy, benchmark = outcome.get("accuracy"), outcome.get("benchmark")
        if accuracy and accuracy["passed"] is None and "cause" not in accuracy:
            starts = (accuracy["reason"] or "").startswith
            accuracy["cause"] = next(cause for start, cause in _CAUSES.items() if starts(start))
        if benchmark and benchmark["environment"]["gpu"] and not benchmark["mode"].get("state"):
            benchmark["mode"]["state"] = _NOT_CONTROLLED
        if benchmark and job.entry_facts:  # The power cap counted as a disturbance.
            disturbed = Environment.model_validate(benchmark["environment"]).disturbance
            job.entry_facts = job.entry_facts | {"disturbed": disturbed}
        _add_revision(outcome.get("snapshots") or {})
        if not record_check(session, job):
            job.entry = job.entry_facts = None
    for _, point in _documents(session, PointRow.point):
        if point["gpu"] and point["ms"] and not point.get("state"):
            point["state"] = _NOT_CONTROLLED


def _add_revision(snapshots: Json) -> None:
    if conversion := snapshots.get("conversion"):
        conversion.setdefault("revision", 1)


def _complete_engines(session: Session) -> None:
    """Adds the conversion's revision, the GPU's compute capability, and all that a route now has."""
    gpus = [offer["gpu"] for offer in session.exec(select(WorkerRow.offer)) if offer["gpu"]]
    capabilities = {gpu["name"]: gpu["compute_capability"] for gpu in gpus}
    for _, stored in _documents(session, EngineRow.engine):
        _add_revision(stored["snapshots"])
        if "compute_capability" not in stored:  # It is from e833d1a, and so is its route.
            engine = Engine.model_validate(stored)
            loads = engine.spec.engine_route(engine.toolchain, None)
            route = loads.narrowed(parse_route(engine.route)).narrowed(Route(on=loads.on))
            stored.update(route=route.key, compute_capability=capabilities.get(engine.gpu))


def _complete_decisions(session: Session) -> None:
    """Gives a sweep its goal and a suite its name, and says what older shares of layers mean."""
    for run, decision in _documents(session, RunRow.decision):
        if run.kind == "sweep" and "goal" not in decision:
            limit = decision["max_latency_ms"]
            decision["goal"] = {"max_latency_ms": {"median": limit} if limit else {}}
            for trial in decision["trials"]:
                trial["over"] = ["median"] if limit and (trial["latency_ms"] or 0) > limit else []
        parts = [*decision.get("cells", ()), *decision.get("probes", ())]
        for each in (decision, *(part["comparison"] for part in parts)):
            if each and each.get("layers") and not each.get("layer_method"):
                each["notes"] = [*each.get("notes", ()), _SHARES_OF_THE_PASS]
    for row, plan in _documents(session, PlanRow.plan):
        kind, name = session.exec(select(RunRow.kind, RunRow.name).filter_by(id=row.run_id)).one()
        if kind == "suite" and not plan.get("suite"):
            plan["suite"] = name


def _name_locations(session: Session) -> None:
    """A `locate` that found its tensor was listed as a regression."""
    runs = select(RunRow.id).filter_by(kind="locate")
    found = update(PlanRow).filter_by(verdict="regressed").where(col(PlanRow.run_id).in_(runs))
    session.exec(found.values(verdict="located"))


def _credit_baselines(session: Session) -> None:
    """A baseline that a suite measured again named its first run, which lacks those jobs."""
    for run, decision in _documents(session, RunRow.decision):
        if run.kind == "suite":
            own = set(session.exec(select(JobRow.id).filter_by(run_id=run.id)))
            for side in (c["comparison"]["baseline"] for c in decision["cells"] if c["comparison"]):
                if side["run_id"] != run.id and own & set(side["job_ids"]):
                    side.update(run_id=run.id, label=f"{side['label']}, measured again")


_STEPS = (
    ("0004", _add_plans),
    ("0010", _enter_results),
    ("0015", _complete_jobs),
    ("0015", _complete_engines),
    ("0015", _complete_decisions),
    ("0016", _name_locations),
    ("0016", _credit_baselines),
)


def migrate_rows(session: Session, before: str) -> None:
    """Takes the steps of the revisions that came after `before`."""
    for revision, step in _STEPS:
        if revision > before:
            step(session)
