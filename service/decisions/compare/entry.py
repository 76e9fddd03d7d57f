"""A comparison's entry in the registry."""

import shlex
from collections.abc import Sequence

from trtq.service.decisions import repetition
from trtq.service.decisions.compare.plan import ComparePlan
from trtq.service.decisions.entry import DecisionEntry
from trtq.service.decisions.repetition import Repetition, command, command_on_stored, without
from trtq.service.rounds.pairs import Terms
from trtq.service.rounds.result import Comparison, Side
from trtq.shared.model.results import Job, Run
from trtq.storage.store import Store


class CompareEntry(DecisionEntry[Comparison]):
    plan, result = ComparePlan, Comparison

    def jobs_of(self, run: Run, result: Comparison) -> Sequence[Job]:
        return [job for job in run.jobs if job.id in result.candidate.job_ids]

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if plan := ComparePlan.of_run(store, run.id):
            if sides := run.request.get("remeasured"):
                return command_on_stored("compare", *sides, "--remeasure", *plan.terms.flags)
            return _paired(plan)
        if run.jobs:
            return None
        found = Comparison.model_validate(run.decision)
        before, after = _name_of(store, found.baseline), _name_of(store, found.candidate)
        flags = Terms(threshold=found.threshold).flags
        return command_on_stored("compare", before, after, *flags) if before and after else None


def _name_of(store: Store, side: Side) -> str | None:
    if not (side.run_id and side.job_ids):
        return None
    if len(side.job_ids) == 1:
        return side.job_ids[0][:8]
    return ":".join(filter(None, [side.run_id[:8], store.records.job(side.job_ids[0]).cell]))


def _paired(plan: ComparePlan) -> Repetition:
    requests = [plan.baseline.request, plan.candidate.request]
    sides = [request.spec.requested for request in requests]
    one_model = requests[0].spec.model == requests[1].spec.model
    models = [request.name for request in requests][: 1 if one_model else 2]
    if len(set(models)) < len(models):
        models = [f"BASELINE/{models[0]}", f"CANDIDATE/{models[1]}"]
    toolchains = [side.get("on", {}).get("toolchain") for side in sides]
    words = [word for model in models for word in ("--model", model)]
    if all(toolchains):
        words += [word for name in toolchains for word in ("--toolchain", name)]
        sides = [repetition.on_any_toolchain(side) for side in sides]
    shared = {name: value for name, value in sides[0].items() if sides[1].get(name) == value}
    own, note = [without(side, *shared) for side in sides], ""
    if any(own) and all(side.keys() <= {"precision", "calibration_data"} for side in own):
        words += [word for side in own for word in ("--precision", side.get("precision", "fp32"))]
        shared |= without(own[0] | own[1], "precision")
    elif any(own):
        words += ["--config", "baseline.toml", "--config", "candidate.toml"]
        before, after = (shlex.join(repetition.flags_of(side)) or "nothing" for side in own)
        note = f"baseline.toml sets {before}, and candidate.toml sets {after}."
    elif one_model and not all(toolchains):
        words += ["--model", models[0]]
    return command(["compare", *words, *plan.terms.flags], shared, note)
