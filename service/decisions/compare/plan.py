"""Compares two models, toolchains or configurations by running them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from trtq.service.context import Context
from trtq.service.decisions import repetition
from trtq.service.decisions.entry import DecisionEntry
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.repetition import Repetition, command, command_on_stored, without
from trtq.service.dispatch import nothing_saved
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pairs import PairedRounds, Terms, contenders, side_request
from trtq.service.rounds.result import Comparison, Side
from trtq.service.rounds.waves import Contender
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.results import Job, Run
from trtq.shared.options import Options
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.store import Store

Item = TypeVar("Item")


class ComparePlan(Plan):
    kind = "compare"

    baseline: Contender
    candidate: Contender
    terms: Terms

    def step(self, results: Results) -> MoreJobs | Decided:
        found = PairedRounds(results, self.baseline, self.candidate, self.terms).step()
        if isinstance(found, MoreJobs):
            return found
        own = {"id": results.run_id, "notes": results.run.notes + found.comparison.notes}
        return Decided(found.comparison.model_copy(update=own), found.drops)


def propose(
    context: Context,
    models: Sequence[PathLike],
    toolchains: Sequence[str],
    configs: Sequence[Mapping[str, Any]],
    threshold: float,
    max_rounds: int | None,
    ignore_outputs: bool,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    if not models or max(len(models), len(toolchains), len(configs)) < 2:
        raise BadInput(
            "a paired run needs a model, and two of --model, --toolchain, --precision or --config.",
            "trtq compare --model model.onnx --toolchain 1.4 --toolchain 1.5",
        )
    models, toolchains = _both(models, "", "models"), _both(toolchains, "", "toolchains")
    sides = list(zip(models, toolchains, _both(configs, {}, "configurations"), strict=True))
    with nothing_saved(context):
        planner = context.planner()
        quantizes = any(context.options(own, given).precision in QUANTIZED for *_, own in sides)
        requests = [
            side_request(context, planner, *side, given, calibration_shared=quantizes)
            for side in sides
        ]
        baseline, candidate = contenders(context, _labels(*requests), requests, patient)
    options = requests[0].spec.options
    terms = Terms.of(options, threshold, max_rounds, ignore_outputs)
    name = " against ".join(dict.fromkeys(r.name for r in reversed(requests)))
    request = {"baseline": requests[0].spec.requested, "candidate": requests[1].spec.requested}
    notes = tuple(dict.fromkeys(note for each in requests for note in each.notes))
    run = context.new_run(ComparePlan.kind, name, options, request, notes)
    return Proposal(run, ComparePlan(baseline=baseline, candidate=candidate, terms=terms))


def save(context: Context, result: Comparison, options: Options) -> Comparison:
    """Keeps a comparison of stored sides as a run, which needs no plan and no job."""
    baseline, candidate = result.baseline.label, result.candidate.label
    request = {"baseline": baseline, "candidate": candidate, "threshold": result.threshold}
    run = context.new_run(ComparePlan.kind, f"{candidate} against {baseline}", options, request)
    result = Comparison.model_validate(context.as_given(result.to_json()) | {"id": run.id})
    context.store.plans.add_decided(run, result)
    return result


def _both(given: Sequence[Item], default: Item, what: str) -> tuple[Item, Item]:
    if len(given) > 2:
        raise BadInput(
            f"a comparison has two sides, and {len(given)} {what} were given.",
            "trtq bisect or trtq suite takes more",
        )
    return (given[0], given[-1]) if given else (default, default)


def _labels(baseline: Request, candidate: Request) -> list[str]:
    """Each side's role, with what sets it apart: `baseline 1.4`."""
    ours, theirs = (
        (request.name, request.route.on.get("toolchain", ""), request.spec.precision)
        for request in (baseline, candidate)
    )
    unlike = [(one, other) for one, other in zip(ours, theirs, strict=True) if one != other]
    return [
        " ".join(filter(None, [role, *(pair[side] for pair in unlike)]))
        for side, role in enumerate(("baseline", "candidate"))
    ]


class CompareEntry(DecisionEntry[Comparison]):
    plan, result = ComparePlan, Comparison

    def jobs_of(self, run: Run, result: Comparison) -> Sequence[Job]:
        return [job for job in run.jobs if job.id in result.candidate.job_ids]

    def rests_on(self, store: Store, run: Run, result: Comparison) -> Sequence[Job]:
        sides = (*result.baseline.job_ids, *result.candidate.job_ids)
        return run.jobs or [store.records.job(job_id) for job_id in sides]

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
    sides = [repetition.options_of(request.spec) for request in requests]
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
