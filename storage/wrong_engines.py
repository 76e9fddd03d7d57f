"""An engine is wrong for good once a check shows that it breaks its own limits and the default ones.

Its own limits are the --rtol, --atol and --require that it was submitted with. Engines are shared,
so one user's stricter limit, as in `bench --rtol 1e-9`, fails only that user's run.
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

    False if the job failed only by limits other than the engine's own, and so says nothing of it.
    """
    # A refit that failed holds the id of the engine that it started from, which it did not check.
    if job.kind != "benchmark" or job.verified is not False or not (job.engine_id and job.outcome):
        return True
    query = select(EngineRow.engine).where(EngineRow.id == job.engine_id)
    engine = session.exec(query.with_for_update()).one()  # Two checks of it may fail at once.
    own, asked = (Spec.model_validate(spec).options for spec in (engine["spec"], job.spec))
    found = Accuracy.model_validate(job.outcome["accuracy"])
    if not _breaks(own, asked, found):
        return False
    if _breaks(Options(), asked, found) and not session.get(WrongEngineRow, job.engine_id):
        session.add(WrongEngineRow(engine_id=job.engine_id, job_id=job.id))
    return True


def same_limits(one: Options, other: Options) -> bool:
    return (one.rtol, one.atol, {*one.require}) == (other.rtol, other.atol, {*other.require})


def _breaks(limits: Options, asked: Options, found: Accuracy) -> bool:
    """Whether a check that failed under the `asked` limits would surely fail under `limits` too."""
    from trtq.shared.verification.tolerance import Tolerance  # Here, since it imports NumPy.

    if same_limits(limits, asked) or any(each.wrongness == "not_finite" for each in found.outputs):
        return True
    if any(not each.passed and each.requirement in limits.require for each in found.requirements):
        return True
    # A stricter tolerance allows fewer near ties, so even a large error or another shape may be one.
    rtol = Tolerance.of(found.precision, limits.rtol).rtol
    if found.atol != limits.atol or (found.rtol or 0) < rtol:
        return False
    if not limits.require:
        return bool(found.wrong_outputs)
    # A requirement replaces the check of the values, but shapes and launches must still agree.
    launches = found.launches.checked if found.launches else 0
    return any(
        check.wrongness == "shape" or check.erratic or 0 < check.wrong_launches < launches
        for check in found.wrong_outputs
    )
