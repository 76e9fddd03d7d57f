"""Runs a bisection's probes, each a series of pairs against the first toolchain."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions.bisect.result import Bisection, Probe
from trtq.service.decisions.bisect.search import concluded, judged, lacks_the_fault, next_toolchain
from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.repetition import Repetition, command, on_any_toolchain, options_of
from trtq.service.dispatch import nothing_saved
from trtq.service.results import Results
from trtq.service.rounds.pairs import PairedRounds, Terms, contenders, side_request
from trtq.service.rounds.waves import Contender
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.results import Job, Run
from trtq.storage.plans import Decided, Drop, MoreJobs
from trtq.storage.store import Store


class BisectPlan(Plan):
    kind = "bisect"

    toolchains: tuple[Contender, ...]
    """In order, a good one first. Each is labelled as the user named it."""
    terms: Terms

    def step(self, results: Results) -> MoreJobs | Decided:
        """Goes through the search from its start, up to the first probe that has not ended."""
        first, names = self.toolchains[0], [each.label for each in self.toolchains]
        probes: dict[int, Probe] = {}
        drops: list[Drop] = []
        while (index := next_toolchain(len(names), probes)) is not None:
            name = names[index]
            baseline = first.model_copy(update={"label": f"{first.label} (beside {name})"})
            settles = partial(lacks_the_fault, probes=probes)
            pairs = PairedRounds(results, baseline, self.toolchains[index], self.terms, settles)
            found = pairs.step(later=[each.place.route for each in self.toolchains])
            if isinstance(found, MoreJobs):
                begins = found.jobs and not results.cell(name)
                messages = [f"Trying {name} against {first.label}."] if begins else found.messages
                return MoreJobs(found.jobs, [*drops, *found.drops], messages)
            probes[index] = judged(name, found.comparison, probes)
            drops += found.drops
        return Decided(concluded(results.run_id, first.request.name, names, probes), drops)


def propose(
    context: Context,
    model: PathLike,
    toolchains: Sequence[str],
    threshold: float,
    max_rounds: int | None,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    if isinstance(toolchains, str) or len(toolchains) < 2 or len({*toolchains}) < len(toolchains):
        raise BadInput(
            "a bisection needs two or more different toolchains, a good one first.",
            "trtq bisect model.onnx --toolchain 1.3 --toolchain 1.4 --toolchain 1.5",
        )
    # Lowering would hide that a version refuses what the first one builds.
    if context.options(given).as_is is None:
        given = {**given, "as_is": True}
    with nothing_saved(context):
        planner = context.planner()
        requests = [side_request(context, planner, model, name, given) for name in toolchains]
        sides = tuple(contenders(context, toolchains, requests, patient))
    first, options = requests[0], requests[0].spec.options
    request = first.spec.requested | {"toolchains": list(toolchains)}
    most_probes = 1 + (len(toolchains) - 2).bit_length()
    terms = Terms.of(options, threshold, max_rounds).model_copy(update={"comparisons": most_probes})
    run = context.new_run(BisectPlan.kind, first.name, options, request, first.notes)
    return Proposal(run, BisectPlan(toolchains=sides, terms=terms))


class BisectEntry(DecisionEntry[Bisection]):
    plan, result = BisectPlan, Bisection

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if not (run.jobs and (names := run.request.get("toolchains"))):
            return None
        words = ["bisect", run.jobs[0].model, "--toolchain", ",".join(names)]
        words += plan.terms.flags if (plan := BisectPlan.of_run(store, run.id)) else []
        return command(words, on_any_toolchain(options_of(store.records.spec(run.jobs[0].id))))

    def jobs_of(self, run: Run, result: Bisection) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.first_bad]

    def about_cell(self, run: Run, result: Bisection | None, cell: str) -> CellFindings:
        probes = {probe.toolchain: probe.comparison for probe in result.probes} if result else {}
        return CellFindings(comparison=probes.get(cell))
