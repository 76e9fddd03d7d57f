"""Compares two models, toolchains or configurations by running them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from trtq.service.context import Context
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.dispatch import nothing_saved
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pairs import PairedRounds, Terms, contenders, side_request
from trtq.service.rounds.result import Comparison
from trtq.service.rounds.waves import Contender
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.options import Options
from trtq.storage.plans import Decided, MoreJobs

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
    models: PathLike | Sequence[PathLike],
    toolchains: Sequence[str],
    configs: Sequence[Mapping[str, Any]],
    threshold: float,
    max_rounds: int | None,
    ignore_outputs: bool,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    models = [models] if isinstance(models, str | os.PathLike) else models
    if not models or (
        2 not in (len(models), len(toolchains), len(configs)) and len(toolchains) < 3
    ):
        raise BadInput(
            "a paired run needs a model, and two of --model, --toolchain, --precision or --config.",
            "trtq compare --model model.onnx --toolchain 1.4 --toolchain 1.5",
        )
    sides = list(
        zip(
            _both(models, "", "models"),
            _both(toolchains, "", "toolchains"),
            _both(configs, {}, "configurations"),
            strict=True,
        )
    )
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
    return Proposal(
        context.new_run(ComparePlan.kind, name, options, request, notes),
        ComparePlan(baseline=baseline, candidate=candidate, terms=terms),
    )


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
