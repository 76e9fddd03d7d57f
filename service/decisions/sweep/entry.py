"""A sweep's entry in the registry."""

from collections.abc import Sequence

from trtq.service.cells import round_of
from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.repetition import Repetition, command, without
from trtq.service.decisions.sweep.plan import SweepPlan
from trtq.service.decisions.sweep.result import Sweep
from trtq.shared.model.results import Job, Run
from trtq.shared.options import ShapeOptions, declared, flag_of
from trtq.shared.options.spelling import value_in_list
from trtq.storage.store import Store


class SweepEntry(DecisionEntry[Sweep]):
    plan, result = SweepPlan, Sweep
    stands_for = "winner"
    screening_rounds = 1

    def jobs_of(self, run: Run, result: Sweep) -> Sequence[Job]:
        fresh = result.winning_trial and result.winning_trial.confirmation
        return round_of(run, fresh.job_ids[-1]) if fresh else ()

    def describe(self, result: Sweep) -> str:
        note = f"This is the winner of the sweep {result.id[:8]}: {result.winner}."
        return f"{note} {result.why_not_final or ''}".strip()

    def about_cell(self, run: Run, result: Sweep | None, cell: str) -> CellFindings:
        dropped = {trial.name: trial.dropped for trial in result.trials} if result else {}
        why = dropped.get(cell)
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
            listed = ",".join(values)
            own_flag = name in ("batch", "precision")
            words += (
                [f"--{name}", listed] if own_flag else ["--vary", f"{flag_of(name)[2:]}={listed}"]
            )
        words += sweep.goal.flags
        if plan := SweepPlan.of_run(store, run.id):
            words += ["--repair"] * plan.repair + ["--dynamic-batch"] * plan.dynamic_batch
        return command(words, without(run.request, "estimate", *axes))
