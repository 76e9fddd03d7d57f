"""Plans an optimization, and answers for it in the registry."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures
from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.optimize import OPTIMIZE_BUILDS
from trtq.service.decisions.optimize.confirming import answer
from trtq.service.decisions.optimize.result import Answer, Optimization
from trtq.service.decisions.optimize.search import Search, SearchTerms
from trtq.service.decisions.plan import Plan, Proposal, Unanswered
from trtq.service.decisions.repetition import Repetition, check_config_output, command, config_for
from trtq.service.dispatch import nothing_saved
from trtq.service.planning import naming
from trtq.service.planning.checks import refuse_given, without_unused_calibration
from trtq.service.planning.placement import Place, for_rounds, round_jobs
from trtq.service.planning.requests import Request, refuse_output_files
from trtq.service.results import Results
from trtq.service.rounds.pairs import Terms
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, replacing
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.results import Job, Run
from trtq.shared.model.routing import WITH_FP8
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.options import Options
from trtq.storage.artifacts import Artifacts
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.store import Store

_FEWEST_BUILDS, _FEWEST_PAIRS = 6, 3
_FRESH_PAIRS = 5
"""A fixed number: a large gain would be certain after two, but its interval would be wide."""
_CONFIG_START = "Optimizes "


class OptimizePlan(SearchTerms, Plan):
    kind = "optimize"

    places: tuple[Place, ...]
    confirming: Terms

    def step(self, results: Results) -> MoreJobs | Decided:
        found = [self._step_at(place, results) for place in self.places]
        if more := [each for each in found if isinstance(each, MoreJobs)]:
            return MoreJobs(
                [job for each in more for job in each.jobs],
                [drop for each in more for drop in each.drops],
                [message for each in more for message in each.messages],
            )
        answers = tuple(each for each in found if isinstance(each, Answer))
        result = Optimization(
            id=results.run_id,
            model=results.run.name,
            each=answers if len(answers) > 1 else (),
            **dict(answers[0]) | {"notes": (*results.run.notes, *answers[0].notes)},
        )
        jobs = OptimizeEntry().jobs_of(results.run, result)
        return Decided(result, to_name=() if result.exit_code else jobs)

    def _step_at(self, place: Place, results: Results) -> Answer | MoreJobs:
        try:
            return answer(Search(self, results, place), results, place, self.confirming)
        except Unanswered as unanswered:
            return MoreJobs(unanswered.jobs, messages=unanswered.messages)


def propose(
    context: Context,
    model: PathLike,
    exact: bool,
    max_builds: int,
    threshold: float,
    name: str | None,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    options, fleet = context.options(given), context.fleet()
    failures.check_budget(max_builds, _FEWEST_BUILDS)
    refuse_output_files(options)
    refuse_given(options, ["rewrite"], "applies rewrites with no search, as in trtq submit")
    if not options.verify:
        raise BadInput("only an engine that was verified can win.", "leave out --no-verify")
    if options.rounds and options.rounds < _FEWEST_PAIRS:
        raise BadInput(
            f"a gain takes at least {_FEWEST_PAIRS} rounds to show.", "leave out --rounds"
        )
    if name is not None:
        naming.check_options(context, name, options)
    with nothing_saved(context):
        requests = _by_precision(context, model, options)
        first = next(iter(requests.values()))
        places = [for_rounds(place, fleet) for place in places_for(first, fleet, patient)]
    for place in places:
        if skipped := round_jobs(first, place)[-1].skipped:
            raise BadInput(f"optimize has to measure, but {skipped.message}", skipped.hint or "")
    notes = first.notes
    if (fp8 := requests.get("fp8")) and fp8 is not first:
        routes = [place.route.narrowed(fp8.route) for place in places]
        if not all(any(map(route.admits, fleet.registered)) for route in routes):
            notes += (f"fp8 was left out, since it needs compute capability {WITH_FP8}.",)
            del requests["fp8"]
    searched = [name for name in list(requests)[1:] if name in QUANTIZED]
    plan = OptimizePlan(
        floats={name: each for name, each in requests.items() if name not in searched},
        quantized={name: requests[name] for name in searched},
        exact=exact,
        max_builds=max_builds,
        places=tuple(places),
        # Each side is verified against the original model, and 8 bits need not equal 16.
        confirming=Terms.of(
            options.replace(rounds=options.rounds or _FRESH_PAIRS),
            threshold,
            None,
            ignore_outputs=True,
        ),
    )
    run = context.new_run(plan.kind, first.name, options, options.given(), notes)
    return Proposal(run, plan, name=name)


def _by_precision(context: Context, model: PathLike, options: Options) -> dict[str, Request]:
    """The request as it was given, and then in each other precision that is to be tried."""
    planner = context.planner()
    local = planner.open(model).model
    if local.function:
        raise BadInput("optimize rewrites a graph, so it needs an ONNX model.", "export it to ONNX")
    refuse_given(options, ["at"], "times many shapes, and optimize searches at one")
    precisions = [options.precision]
    if not options.precision and local.precision == "fp32":
        narrow = ["fp16", "bf16", *(QUANTIZED if options.calibration_data else ())]
        precisions += [name for name in narrow if not RUNTIMES[options.runtime].imitates(name)]
        if options.calibration_data and not options.require:
            raise BadInput(
                "8 bits change a model's predictions, so optimize needs to know what must hold.",
                "add --inputs DIR --require 'cosine>=0.99', or leave out --calibration-data",
            )

    def request(precision: str | None) -> Request:
        own = options.replace(precision=precision)
        if len(precisions) > 1:
            own = without_unused_calibration(own if precision else own.replace(keep_fp32=None))
        return planner.model_request("submit", model, own)

    requests = map(request, precisions)
    return {each.spec.precision: each for each in requests}


def _write_config(_artifacts: Artifacts, run: Run, output: PathLike) -> None:
    first, *others = (each.options for each in Optimization.model_validate(run.decision).answers)
    if any(options != first for options in others):
        raise BadInput(
            "each GPU or toolchain has its own winner, so no one file repeats them.",
            f"trtq show {run.id[:8]} prints the flags of each",
        )
    with replacing(output) as draft:
        draft.write_text(
            config_for(first, f"{_CONFIG_START}{run.name} (trtq run {run.id[:8]})."), "utf-8"
        )


class OptimizeEntry(DecisionEntry[Optimization]):
    plan, result = OptimizePlan, Optimization
    stands_for = "best engine"
    parts = {"config": _write_config}
    tones = {"kept": "good"}

    def jobs_of(self, run: Run, result: Optimization) -> Sequence[Job]:
        ids = {answer.job_id for answer in result.answers}
        ids |= {job.depends_on for job in run.jobs if job.id in ids}
        return [job for job in run.jobs if job.id in ids]

    def describe(self, result: Optimization) -> str:
        return f"This is the best that run {result.id[:8]} found."

    def about_cell(self, run: Run, result: Optimization | None, cell: str) -> CellFindings:
        candidates = (c for answer in (result.answers if result else ()) for c in answer.candidates)
        why = next((each.problem for each in candidates if each.name == cell), None)
        return CellFindings(("dropped", f"It cannot win: {why}") if why else None)

    def checks_output(self, part: str, output: PathLike) -> bool:
        if part in self.parts:
            check_config_output(output, _CONFIG_START, "optimization")
        return part in self.parts

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        plan = OptimizePlan.of_run(store, run.id)
        assert plan
        words = ["optimize", run.name, *["--exact"] * plan.exact]
        words += ["--max-builds", str(plan.max_builds)] * (plan.max_builds != OPTIMIZE_BUILDS)
        return command([*words, *Terms(threshold=plan.confirming.threshold).flags], run.request)
