"""The whole verdict on two sides: broken, incomparable, or a matter of their times."""

from typing import Any, NamedTuple

from trtq.service.rounds.evidence import DATA_SET, GPU_STATE, Evidence, tally
from trtq.service.rounds.points import Rule, judge_points
from trtq.service.rounds.result import Comparison, Difference
from trtq.shared.model.decisions import Verdict
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.verdict import judge
from trtq.shared.text import quoted

_MEASURE_AGAIN = (
    " That alone can change a time by several percent. To measure both sides' engines again: "
    "trtq compare BASELINE CANDIDATE --remeasure"
)
_ONE_SPEED = (
    "trtexec measures an engine as loaded, and the {}'s rounds never saw that state of the GPU, "
    "since they were prepared beside others. Measure it with one slot (TRTQ_SLOTS=1)."
)
_ORDER = ("measuring", "model", "option", "environment")


class OutputChange(NamedTuple):
    """How the candidate's outputs compare with the baseline's. With neither field, they agree."""

    moved: str | None = None
    """How they differ."""
    unchecked: str | None = None
    """Why they could not be compared."""


def weigh(
    baseline: Evidence,
    candidate: Evidence,
    policy: Policy,
    outputs: OutputChange | None,
    rule: Rule = judge,
) -> Comparison:
    """Compares two sides. `outputs` is None where the user lets them differ."""
    moved, unchecked = outputs or OutputChange()
    # Compute time is the one series that every trtexec file has.
    compute_only = bool(baseline.imported or candidate.imported)
    before, after = (side.summary(compute_only, policy) for side in (baseline, candidate))
    found = differences(baseline, candidate)
    obstacle = _obstacle(baseline, candidate, found)
    fields: dict[str, Any] = {}
    if obstacle:
        verdict, reason = obstacle
    else:
        timed, points, at = judge_points(baseline, candidate, policy, rule, compute_only)
        verdict, reason = timed.verdict, timed.reason
        fields = {"change": timed.change, "interval": timed.interval, "points": points, "at": at}
        fields["rounds_needed"] = None if moved else timed.rounds_needed
        if {*before.job_ids, *baseline.imported} & {*after.job_ids, *candidate.imported}:
            verdict, fields["rounds_needed"] = "inconclusive", None
            reason = "Both sides hold the same measurement. Measure the candidate anew."
    if moved and verdict not in ("broken", "incomparable"):
        also = f" {reason}" if verdict in ("slower", "faster") else ""
        verdict, reason = "broken", f"The outputs moved from the baseline's: {moved}.{also}"
    notes = _notes(baseline, candidate)
    if outputs is None:
        notes += ("Outputs were not compared, on request.",)
    elif unchecked and not obstacle and verdict in ("same", "faster", "inconclusive"):
        also = "And" if verdict == "inconclusive" else "But"
        verdict = "inconclusive"
        reason += f" {also} the outputs could not be compared: {unchecked}."
        reason += " Measure that side again, or ignore the outputs (--ignore-outputs)."
    elif unchecked:
        notes += (f"Outputs could not be compared: {unchecked}.",)
    return Comparison(
        verdict=verdict,
        reason=reason,
        threshold=policy.threshold,
        baseline=before,
        candidate=after,
        differences=found,
        unchecked_outputs=unchecked,
        notes=notes,
        **fields,
    )


def differences(baseline: Evidence, candidate: Evidence) -> tuple[Difference, ...]:
    """What only one side records is no difference, except an option, which then has its default."""
    ours, theirs = baseline.facts, candidate.facts
    found = []
    for key in ours | theirs:
        unset = "default" if key[0] == "option" and baseline.spec and candidate.spec else None
        before, after = ours.get(key, unset), theirs.get(key, unset)
        if before is not None and after is not None and before != after:
            values = {"group": key[0], "name": key[1], "baseline": before, "candidate": after}
            found.append(Difference.model_validate(values))
    return tuple(sorted(found, key=lambda difference: _ORDER.index(difference.group)))


def _obstacle(
    baseline: Evidence, candidate: Evidence, found: tuple[Difference, ...]
) -> tuple[Verdict, str] | None:
    """What keeps the times from deciding."""
    if candidate.failure:
        also = " The baseline fails too." if baseline.failure else ""
        return "broken", f"The candidate is broken: {candidate.failure}.{also}"
    if baseline.failure:
        return "incomparable", f"The baseline itself is broken: {baseline.failure}."
    sides = (("candidate", candidate), ("baseline", baseline))
    for name, side in sides:
        if side.mixed:
            return "incomparable", f"The {name}'s own rounds differ in {side.mixed}."
    unlike = [d for d in found if d.group == "measuring"]
    if any(difference.name == "shapes" for difference in unlike):
        unlike = [difference for difference in unlike if difference.name != "inputs"]
    if unlike:
        listed = "; ".join(f"{d.name} ({d.baseline} against {d.candidate})" for d in unlike)
        cure = _MEASURE_AGAIN if any((d.group, d.name) == GPU_STATE for d in unlike) else ""
        return "incomparable", f"The sides were measured with different {listed}.{cure}"
    for name, side in sides:
        # Only a round that had neighbours estimates its memory.
        had_neighbours = any(b.memory and b.memory.estimated for _, b in side.counted)
        if had_neighbours and (baseline.imported or candidate.imported):
            return "incomparable", _ONE_SPEED.format(name)
        if not side.rounds():
            return "inconclusive", f"The {name} has no round to judge: {side.why_empty}"
    return None


def _notes(baseline: Evidence, candidate: Evidence) -> tuple[str, ...]:
    notes = []
    if baseline.imported or candidate.imported:
        notes.append(
            "trtexec's files record no shapes, inputs or outputs, so only compute times were compared."
        )
        if any(benchmark.two_speeds for _, benchmark in baseline.counted + candidate.counted):
            notes.append("trtq's times are scaled to the speed as loaded, which trtexec measures.")
    for name, side in (("baseline", baseline), ("candidate", candidate)):
        if side.set_aside:
            notes.append(f"Rounds of the {name} that were set aside: {tally(side.set_aside)}.")
        if side.measured and (job := side.gap) and job.error:
            notes.append(f"The {name} lacks some rounds: {job.error.message}")
        if check := next(side.unverified, None):
            notes.append(f"The {name} was not verified: {(check.reason or '').rstrip('.')}.")
    if required := sorted(baseline.required_outputs | candidate.required_outputs):
        notes.append(f"Requirements judge {quoted(required, 3)}, in place of the element check.")
    same_data = baseline.facts.get(DATA_SET) == candidate.facts.get(DATA_SET)
    if baseline.metrics and candidate.metrics and not same_data:
        notes.append("The sides' metrics come from different data sets or labels.")
    return tuple(notes)
