"""The verdicts on a suite's cells. Only a cell that ran whole, and was verified, can pass."""

from collections.abc import Sequence

from trtq.service.decisions.suite.result import CellResult
from trtq.service.decisions.suite.timing import CellEvidence, Matchup
from trtq.service.rounds.comparison import OutputChange, weigh
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.layers import explained
from trtq.service.rounds.outputs import OutputComparer
from trtq.service.rounds.remeasuring import one_round_an_engine
from trtq.service.rounds.result import Comparison
from trtq.shared.model.decisions import CellVerdict
from trtq.shared.model.results import Job
from trtq.shared.text import quoted

_DRIFTED = "Tonight's times of the baseline's engines against their stored ones: "
_NOT_THE_BUILD = (
    " Its model and build options are its baseline's, so look at the driver, the host and how it"
    " is run."
)
_WHICH_WORKER = {("environment", "host"), ("environment", "GPU UUID")}


def judge_cell(cell: CellEvidence, outputs: OutputComparer, trial: bool = False) -> CellResult:
    if cell.plan.skipped:
        reason = f"Not run: {cell.plan.skipped}"
        return CellResult(name=cell.plan.name, verdict="skipped", reason=reason)
    own, comparison = cell.builds, None
    if cell.main and cell.decisive:
        comparison = _weighed(cell.main, _outputs(cell, outputs))
        if cell.decisive is cell.drift and not comparison.exit_code:
            found = _weighed(cell.decisive, OutputChange())
            own_side = {"candidate": comparison.candidate, "notes": comparison.notes}
            comparison = found.model_copy(update=own_side | {"reason": _DRIFTED + found.reason})
        against_stored = cell.plan.unchanged and cell.decisive.basis != "interleaved"
        if against_stored and comparison.verdict in ("slower", "faster"):
            reason = comparison.reason + _NOT_THE_BUILD
            comparison = comparison.model_copy(update={"reason": reason})
    verdict, reason = _verdict(own, comparison, cell.plan.incomparable)
    drift = cell.drift.judgement if cell.drift and cell.drift.shows("slower", "faster") else None
    return CellResult(
        name=cell.plan.name,
        verdict=verdict,
        reason=reason,
        change=comparison.change if comparison else None,
        interval=comparison.interval if comparison else None,
        ms=(comparison.candidate if comparison else own.summary()).ms,
        baseline_ms=comparison.baseline.ms if comparison else None,
        comparison=comparison,
        key_metrics=own.key_metrics,
        basis=cell.main.basis if cell.main else None,
        rounds=len(cell.own.counted),
        builds=sum(bool(job.engine) for job in own.jobs),
        drift=drift.change if drift and not cell.rebuilt else None,
        changed_rules=cell.plan.changed_rules,
        slowed_by_host=trial and _slowed_by_host(cell, comparison),
    )


def _slowed_by_host(cell: CellEvidence, comparison: Comparison | None) -> bool:
    """What the baseline ran, run in the same way, is slower. The cell passes in all else."""
    if not (comparison and comparison.verdict == "slower"):
        return False
    kept = cell.plan.unchanged and not any(job.engine for job in cell.own.jobs)
    differences = {(each.group, each.name) for each in comparison.differences}
    alike = cell.plan.runs_alike and differences <= _WHICH_WORKER
    but_for_time = comparison.model_copy(update={"verdict": "same"})
    passes = _verdict(cell.builds, but_for_time, cell.plan.incomparable)[0] == "same"
    return kept and alike and passes


def _outputs(cell: CellEvidence, outputs: OutputComparer) -> OutputChange | None:
    """Compares with the stored outputs if it can: what moves tonight's may move the baseline's too."""
    assert cell.baseline
    checks = (job.accuracy for job, _ in cell.own.measured if outputs.as_baseline and job.accuracy)
    wrong = {output.name for check in checks for output in check.wrong_outputs}
    if excused := wrong & (cell.own.required_outputs - cell.baseline.required_outputs):
        why = "is wrong, and passes only by a requirement that the baseline lacks"
        return OutputChange(f"{quoted(sorted(excused), 3)} {why}")
    if cell.plan.ignore_outputs:
        return None
    found = outputs.compare(cell.baseline, cell.own)
    if found.unchecked and cell.beside and cell.beside.measured:
        return outputs.compare(cell.beside, cell.own)
    return found


def _weighed(found: Matchup, outputs: OutputChange | None) -> Comparison:
    comparison = weigh(found.before, found.after, found.policy, outputs, found.rule)
    if comparison.times_differ:
        comparison = explained(comparison, found.before, found.after)
    return comparison.model_copy(update={"paired": found.basis == "interleaved"})


def can_be_baseline(jobs: Sequence[Job]) -> bool:
    """Whether a cell with these jobs ran whole and right."""
    cell = one_round_an_engine(Evidence("", jobs=tuple(jobs), own_checks_only=True))
    return bool(cell.counted) and not (cell.failure or cell.gap or cell.mixed)


def _verdict(
    cell: Evidence, comparison: Comparison | None, incomparable: str | None
) -> tuple[CellVerdict, str]:
    if comparison and comparison.verdict in ("slower", "broken"):
        return comparison.verdict, comparison.reason
    if cell.failure:
        return "broken", f"The cell is broken: {cell.failure}."
    if (job := cell.gap) and job.error:
        if job.status == "skipped":
            return "skipped", f"Not measured: {job.error.message}"
        return "missing", f"Its {job.kind} of round {job.round} did not finish: {job.error.message}"
    if cell.mixed:
        return "incomparable", f"The cell's own rounds differ in {cell.mixed}."
    if not cell.counted:
        return "inconclusive", f"There is no round to judge: {cell.why_empty}"
    if incomparable := incomparable or _other_gpu(comparison):
        return "incomparable", f"{incomparable} To accept that, promote a run that has it."
    if comparison and comparison.verdict == "incomparable":
        return comparison.verdict, comparison.reason
    # With no reference to be had, now or for its baseline, a cell has done all that it can.
    had_one = comparison and comparison.baseline.verified
    if check := next((c for c in cell.unverified if had_one or not c.unverifiable), None):
        return "unverified", f"Its outputs were not verified: {(check.reason or '').rstrip('.')}."
    if comparison:
        return comparison.verdict, comparison.reason
    return "new", "It had no baseline, so this run becomes its baseline."


def _other_gpu(comparison: Comparison | None) -> str | None:
    """Says if the kind of GPU has changed, since a faster one would hide a slower model."""
    for each in comparison.differences if comparison else ():
        if (each.group, each.name) == ("environment", "GPU"):
            return f"The kind of GPU has changed: {each.baseline} against {each.candidate}."
    return None
