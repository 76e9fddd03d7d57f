"""Repairs a sweep's wrong trials: once for all that differ only in their batch size."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from trtq.service.decisions.repair.plan import plan_for
from trtq.service.decisions.repair.result import Repair
from trtq.service.decisions.replaying import Unanswered
from trtq.service.decisions.reruns import with_options
from trtq.service.decisions.sweep.ranking import why_cut_short
from trtq.service.decisions.sweep.trials import PlannedTrial
from trtq.service.results import Results
from trtq.service.rounds.evidence import Evidence
from trtq.shared.errors import JobFailure
from trtq.storage.queue import NewJob


@dataclass
class SweepRepairs:
    trials: list[PlannedTrial] = field(default_factory=list)
    """The repaired ones, which are screened and confirmed like any other."""
    cut_short: dict[str, str] = field(default_factory=dict)
    """The trials whose repair did not run in full, and why."""
    notes: list[str] = field(default_factory=list)


def repair_trials(planned: Iterable[PlannedTrial], results: Results) -> SweepRepairs:
    """Runs the repairs side by side, once every trial is screened. It may raise `Unanswered`."""
    groups: dict[str, list[PlannedTrial]] = {}
    for each in planned:
        accuracy = each.screening(results).accuracy
        if each.request.spec.converts_to and accuracy and accuracy.passed is False:
            groups.setdefault(each.apart_from_batch, []).append(each)
    found, jobs, messages = SweepRepairs(), list[NewJob](), []
    for group in groups.values():
        # The largest batch sees the most values, so its nodes are the likeliest to suit the others.
        leader = max(group, key=lambda each: each.trial.batch)
        try:
            _repair(leader, group, results, found)
        except Unanswered as unanswered:
            jobs.extend(unanswered.jobs)
            messages += [f"Repairing {leader.trial.name}. {said}" for said in unanswered.messages]
    if jobs:
        raise Unanswered(jobs, *messages)
    return found


def _repair(
    leader: PlannedTrial, group: list[PlannedTrial], results: Results, found: SweepRepairs
) -> None:
    name, prefix = leader.trial.name, f"{leader.trial.name} / repair: "
    request = with_options(leader.request, without=("energy", "energy_window"))
    plan = plan_for(request, leader.as_screened(results), leader.screening(results))
    try:
        outcome = plan.conclude(results, prefix)
    except JobFailure as failure:
        reason = failure.message
    else:
        reason = outcome.reason
        if outcome.outcome == "repaired":
            found.trials += [_repaired(each, outcome) for each in group]
    found.notes.append(f"Repair of {name}: {reason}")
    cells = {job.cell for job in results.run.jobs if job.cell.startswith(prefix)}
    for cell in sorted(cells):
        if why := why_cut_short(Evidence(cell, jobs=tuple(results.cell(cell)))):
            found.cut_short[name] = why


def _repaired(planned: PlannedTrial, outcome: Repair) -> PlannedTrial:
    trial = planned.trial
    changes = {
        "name": f"{trial.name} / repaired",
        "options": trial.options | {"keep_fp32": list(outcome.keep_fp32)},
        "repaired": True,
    }
    return PlannedTrial(
        trial=trial.model_copy(update=changes),
        request=with_options(planned.request, keep_fp32=list(outcome.keep_fp32)),
        place=planned.place,
    )
