"""An engine is wrong for good once a check shows that it breaks its own limits.

Its own limits are the --rtol, --atol and --require that it was submitted with, or else the default
tolerance. A check with other limits may fail a right engine, as `bench --rtol 1e-9` would.
"""

from typing import Any

from sqlmodel import Session, col, select

from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.specs import Spec
from trtq.shared.options import Options
from trtq.storage.tables import EngineRow, JobRow, WrongEngineRow


def found_wrong_by(engine_id: Any) -> Any:
    """A column with the id of the first job that found an engine's outputs wrong, or NULL."""
    query = select(WrongEngineRow.job_id).where(col(WrongEngineRow.engine_id) == engine_id)
    return query.scalar_subquery().label("found_wrong_by")


def record_check(session: Session, job: JobRow) -> bool:
    """Marks the engine that a job has checked, if the job's outcome shows that it is wrong.

    False if the job failed only by other limits, and so says nothing about the engine.
    """
    # A refit that failed holds the id of the engine that it started from, which it did not check.
    if job.kind != "benchmark" or job.verified is not False or not (job.engine_id and job.outcome):
        return True
    query = select(EngineRow.engine).where(EngineRow.id == job.engine_id)
    engine = session.exec(query.with_for_update()).one()  # Two checks of it may fail at once.
    own, asked = (Spec.model_validate(spec).options for spec in (engine["spec"], job.spec))
    wrong = same_limits(own, asked) or _breaks(
        Accuracy.model_validate(job.outcome["accuracy"]), own
    )
    if wrong and not session.get(WrongEngineRow, job.engine_id):
        session.add(WrongEngineRow(engine_id=job.engine_id, job_id=job.id))
    return wrong


def same_limits(one: Options, other: Options) -> bool:
    return (one.rtol, one.atol, {*one.require}) == (other.rtol, other.atol, {*other.require})


def _breaks(found: Accuracy, own: Options) -> bool:
    """Whether what a check with other limits has `found` would fail the engine's `own` limits too."""
    from trtq.shared.verification.tolerance import Tolerance  # Here, since it imports NumPy.

    if any(check.wrongness in ("shape", "not_finite") for check in found.outputs):
        return True
    if any(not check.passed and check.requirement in own.require for check in found.requirements):
        return True
    rtol = Tolerance.of(found.precision, own.rtol).rtol
    no_stricter = found.atol == own.atol and (found.rtol or 0) >= rtol
    launches = found.launches.checked if found.launches else 0
    for check in found.wrong_outputs:
        # A requirement replaces the check of the values, but launches must still agree.
        judged = not own.require or check.erratic or 0 < check.wrong_launches < launches
        far_off = own.atol is None and (check.relative_error or 0) > rtol
        if judged and (no_stricter or far_off):
            return True
    return False
