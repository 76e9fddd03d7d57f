"""Plans a sweep: one round screens each configuration, and fresh rounds confirm the best."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from trtq.service.cells import round_of
from trtq.service.context import Context
from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.plan import Proposal, ReplayPlan, Unanswered
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repetition import Repetition, command, without
from trtq.service.decisions.sweep import ranking
from trtq.service.decisions.sweep.goals import Goal
from trtq.service.decisions.sweep.result import Sweep
from trtq.service.decisions.sweep.trials import PlannedTrial, SweepRepairs
from trtq.service.decisions.sweep.variants import Axes, variants
from trtq.service.dispatch import nothing_saved
from trtq.service.estimates import estimate_work
from trtq.service.planning.requests import refuse_output_files
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.results import Job, Run
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.options import Options, ShapeOptions, declared, flag_of
from trtq.shared.options.spelling import value_in_list
from trtq.shared.text import counted, printable
from trtq.storage.store import Store

CONFIRMING_ROUNDS = 3


class SweepPlan(ReplayPlan):
    kind = "sweep"

    trials: tuple[PlannedTrial, ...]
    goal: Goal
    confirming_rounds: int
    repair: bool = False
    dynamic_batch: bool = False
    """The trials' requests hold its effect."""

    def conclude(self, results: Results) -> Sweep:
        self._screen(self.trials, results, "configuration")
        repairs = SweepRepairs(results)
        repairs.run(self.trials if self.repair else ())
        self._screen(repairs.trials, results, "repaired configuration")
        planned = {each.trial.name: each for each in (*self.trials, *repairs.trials)}
        trials = {
            name: ranking.measured(each.trial, each.evidence(results, fresh=False), self.goal)
            for name, each in planned.items()
        }
        for cut, why in repairs.cut_short.items():
            trials[cut] = trials[cut].model_copy(update={"cut_short": why})
        while name := ranking.next_to_confirm(trials):
            if not (fresh := planned[name].evidence(results, fresh=True)).jobs:
                jobs = planned[name].fresh_rounds(results, self.confirming_rounds, self.goal)
                raise Unanswered(jobs, f"Confirming {name} on fresh rounds.")
            trials[name] = ranking.measured(trials[name], fresh, self.goal, fresh=True)
        model, notes = self.trials[0].request.name, (*results.run.notes, *repairs.notes)
        return ranking.concluded(results.run_id, model, trials, self.goal, notes)

    def _screen(self, trials: Sequence[PlannedTrial], results: Results, what: str) -> None:
        """Asks for the first round of those that have had none."""
        if new := [each for each in trials if not results.cell(each.trial.name)]:
            jobs = [job for each in new for job in each.first_round(self.goal)]
            raise Unanswered(jobs, f"Trying {counted(len(new), what)}.")


def propose(
    context: Context,
    model: PathLike,
    axes: Axes,
    goal: Goal,
    repair: bool,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    options = context.options(given)
    refuse_output_files(options)
    if (goal.needs_memory or goal.minimize == "energy") and not RUNTIMES[options.runtime].on_gpu:
        raise BadInput(
            "GPU memory and energy cannot be judged on a runtime that uses the CPU.",
            "leave out --max-memory and --minimize",
        )
    if goal.minimize == "energy":
        options = options.replace(energy=True)
    if goal.percentiles:
        if "percentiles" in axes.vary:
            raise BadInput("--max-latency sets the percentiles of every trial.", "do not vary them")
        options = options.replace(percentiles=sorted({*options.percentiles, *goal.percentiles}))
    with nothing_saved(context):
        trials = _trials(context, model, options, axes, patient)
    for each in trials:  # An option may come from --vary.
        refuse_output_files(own := each.request.spec.options)
        if repair and not own.verify:
            raise BadInput("--repair is for what fails verification.", "leave out --no-verify")
    trials, left_out = _that_can_be_ranked(trials, goal)
    plan = SweepPlan(
        trials=trials,
        goal=goal,
        confirming_rounds=options.rounds or CONFIRMING_ROUNDS,
        repair=repair,
        dynamic_batch=axes.dynamic_batch,
    )
    name = trials[0].request.name
    notes = tuple(dict.fromkeys(note for each in trials for note in each.request.notes))
    notes += left_out
    if repair and not any(each.request.spec.converts_to for each in trials):
        notes += ("--repair was not used, since no configuration converts the model's precision.",)
    proposal = Proposal(context.new_run(plan.kind, name, options, options.given(), notes), plan)
    return proposal.estimated(_work(context, plan))


def _that_can_be_ranked(
    trials: Sequence[PlannedTrial], goal: Goal
) -> tuple[tuple[PlannedTrial, ...], tuple[str, ...]]:
    """Returns those trials, and a note on the others. Refuses a sweep that could have no winner."""
    imitated = {
        each.trial.name: str(spec.converts_to)
        for each in trials
        if RUNTIMES[(spec := each.request.spec).options.runtime].imitates(spec.converts_to)
    }
    precisions = " and ".join(dict.fromkeys(imitated.values()))
    why = f"{precisions} cannot be ranked on a CPU, which computes most of that in fp32."
    if not (ranked := tuple(each for each in trials if each.trial.name not in imitated)):
        raise BadInput(why, "sweep on a GPU, or with --precision fp32,int8")
    if all(skipped := [each.first_round(goal)[-1].skipped for each in ranked]):
        assert skipped[0]
        cause = "there is no GPU." if ranked[0].place.no_gpu else skipped[0].message
        raise BadInput(f"the sweep could measure nothing: {cause}", skipped[0].hint or "trtq build")
    return ranked, (f"Left out: {why}",) * bool(imitated)


def _work(context: Context, plan: SweepPlan) -> WorkEstimate:
    """Every trial's first round, and the fresh rounds of one winner."""
    firsts = [each.first_round(plan.goal) for each in plan.trials]
    fresh = firsts[-1] * plan.confirming_rounds * (not plan.trials[-1].place.no_gpu)
    builds = sum(job.spec.kind == "build" for job in fresh)
    narrow = [each for each in plan.trials if plan.repair and each.request.spec.converts_to]
    repairing = len(narrow) + REPAIR_BUILDS * len({each.apart_from_batch for each in narrow})
    confirming = builds * min(len(firsts), ranking.MOST_CONFIRMED)
    most = len(firsts) + repairing + confirming if builds else 0
    return estimate_work(context, [*chain.from_iterable(firsts), *fresh], most)


def _trials(
    context: Context, model: PathLike, options: Options, axes: Axes, patient: bool
) -> Sequence[PlannedTrial]:
    fleet = context.fleet()
    tensorrt = RUNTIMES[options.runtime].builds_engines
    if tensorrt and not options.each and len({o.gpu.name for o in fleet.live if o.gpu}) > 1:
        options = options.replace(each=["gpu"])
    by_name = {}
    for trial, request in variants(context.planner(), model, options, axes):
        for place in places_for(request, fleet, patient):
            name = printable(" / ".join(filter(None, [trial.name, place.label])))
            placed = trial.model_copy(update={"name": name})
            by_name[name] = PlannedTrial(trial=placed, request=request, place=place)
    return list(by_name.values())


class SweepEntry(DecisionEntry[Sweep]):
    plan, result = SweepPlan, Sweep
    stands_for = "winner"
    tones = {"winner": "good", "dropped": "warn", "frontier": "busy"}
    screening_rounds = 1

    def jobs_of(self, run: Run, result: Sweep) -> Sequence[Job]:
        fresh = result.winning_trial and result.winning_trial.confirmation
        return round_of(run, fresh.job_ids[-1]) if fresh else ()

    def rests_on(self, store: Store, run: Run, result: Sweep) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.winner]

    def describe(self, result: Sweep) -> str:
        note = f"This is the winner of the sweep {result.id[:8]}: {result.winner}."
        return f"{note} {result.why_not_final or ''}".strip()

    def about_cell(self, run: Run, result: Sweep | None, cell: str) -> CellFindings:
        why = result and next((t.dropped for t in result.trials if t.name == cell), None)
        return CellFindings(("dropped", f"It cannot win: {why}") if why else None)

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if not run.decision:
            return None
        sweep, sizing = Sweep.model_validate(run.decision), dict(declared(ShapeOptions))
        axes: dict[str, dict[str, None]] = {}
        for trial in (trial for trial in sweep.trials if not trial.repaired):
            for name, value in trial.options.items():
                axis = "batch" if name in sizing else name
                text = str(trial.batch) if name in sizing else value_in_list(name, value)
                axes.setdefault(axis, {})[text] = None
        words = ["sweep", sweep.model]
        for name, values in axes.items():
            listed, flag = ",".join(values), "--batch" if name == "batch" else flag_of(name)
            has_own_flag = name in ("batch", "precision")
            words += [flag, listed] if has_own_flag else ["--vary", f"{flag[2:]}={listed}"]
        words += sweep.goal.flags
        if plan := SweepPlan.of_run(store, run.id):
            words += ["--repair"] * plan.repair + ["--dynamic-batch"] * plan.dynamic_batch
        return command(words, without(run.request, "estimate", *axes))
