"""Whether two jobs failed in the same way."""

from collections.abc import Container, Mapping, Sequence
from operator import attrgetter

from trtq.service.decisions.failures import RUNNER_DIED, can_shrink
from trtq.service.decisions.shrink.result import Symptom
from trtq.shared.model.complaints import Complaint
from trtq.shared.model.results import Job

_FAINTER = 10
"""An error this many times smaller than the original's is another: inner tensors are noisier."""


def symptoms_of(job: Job, integers: Container[str] = ()) -> list[Symptom]:
    """One for each wrong output or complaint. `integers` are the outputs of such types."""
    if job.status != "failed" or not (error := job.error):
        return []
    died = error.kind in RUNNER_DIED
    plain = Symptom(
        job=job.kind, error=error.kind, signal=error.signal, phase=error.phase if died else None
    )
    if error.kind != "verification_failed":
        return [plain.model_copy(update={"complaint": c}) for c in error.complaints] or [plain]
    checked = job.accuracy.launches.checked if job.accuracy and job.accuracy.launches else 0
    found = []
    for check in job.accuracy.wrong_outputs if job.accuracy else ():
        intermittent = check.erratic or 0 < check.wrong_launches < checked
        measurable = check.wrongness == "values" and not (intermittent or check.name in integers)
        changes = {
            "output": check.name,
            "wrongness": check.wrongness,
            "relative_error": check.relative_error if measurable else None,
            "intermittent": intermittent,
        }
        found.append(plain.model_copy(update=changes))
    return found


def subject_of(symptom: Symptom) -> str | None:
    """The output or node by which a user can ask about it."""
    return symptom.output or (symptom.complaint and symptom.complaint.node) or None


def under_original_names(symptom: Symptom, names: Mapping[str, str]) -> Symptom:
    complaint = symptom.complaint
    if complaint:
        node, op = (names.get(name or "", name) for name in (complaint.node, complaint.op))
        complaint = complaint.model_copy(update={"node": node, "op": op})
    output = names.get(symptom.output or "", symptom.output)
    return symptom.model_copy(update={"complaint": complaint, "output": output})


def among_nodes(symptom: Symptom, nodes: Container[str]) -> Symptom:
    """Forgets a node's name that would not last: a parser's number, or one from a conversion."""
    if not symptom.complaint or symptom.complaint.node in nodes:
        return symptom
    unnamed = symptom.complaint.model_copy(update={"node": None})
    return symptom.model_copy(update={"complaint": unnamed})


def is_like(asked: Symptom, seen: Symptom, outputs: Container[str]) -> bool:
    """What `asked` does not state is not compared. `outputs` may stand for its own output."""
    how_it_ended = attrgetter("job", "error", "signal", "phase")
    if how_it_ended(asked) != how_it_ended(seen):
        return False
    if asked.output is None:
        return asked.complaint is None or _same_complaint(asked.complaint, seen.complaint)
    faint = _FAINTER * (seen.relative_error or float("inf")) < (asked.relative_error or 0)
    return (
        seen.output in outputs
        and asked.wrongness in (None, seen.wrongness)
        and seen.intermittent >= asked.intermittent
        and not faint
    )


def _same_complaint(asked: Complaint, seen: Complaint | None) -> bool:
    return (
        seen is not None
        and (asked.code, asked.places, asked.op) == (seen.code, seen.places, seen.op)
        and asked.node in (None, seen.node)
    )


def says_nothing(jobs: Sequence[Job]) -> bool:
    """Whether a cell ended for a reason that is not its model's."""
    ended_it = next((job for job in jobs if job.status != "succeeded"), None)
    return ended_it is not None and not can_shrink(ended_it)
