"""Compares what has already been measured."""

from trtq.service.context import Context
from trtq.service.decisions.evidence import find_side
from trtq.service.decisions.outputs import OutputComparer
from trtq.service.decisions.spreads import Spreads
from trtq.shared.files import PathLike
from trtq.shared.model.decisions import Comparison
from trtq.shared.options import Options
from trtq.shared.stats import Policy
from trtq.shared.stats.attribution import explained
from trtq.shared.stats.comparison import weigh
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.known import informed
from trtq.storage.store import Store


def compare_named(
    store: Store,
    baseline: PathLike,
    candidate: PathLike,
    threshold: float,
    cell: str | None,
    ignore_outputs: bool,
) -> Comparison:
    """A side may be a path, so this is not for a visitor's text."""
    policy = Policy(threshold)
    before, after = find_side(store, baseline, cell), find_side(store, candidate, cell)
    return compare_measured(store, before, after, policy, ignore_outputs)


def compare_measured(
    store: Store, before: Evidence, after: Evidence, policy: Policy, ignore_outputs: bool = False
) -> Comparison:
    on_trial = {name for job in before.jobs + after.jobs for name in (job.run_id, job.engine_id)}
    spreads = Spreads(store, apart=on_trial - {None})
    policy = informed(policy, spreads.measured(before), spreads.measured(after))
    outputs = None if ignore_outputs else OutputComparer(store).compare(before, after)
    return explained(weigh(before, after, policy, outputs), before, after)


def save(context: Context, result: Comparison, options: Options) -> Comparison:
    baseline, candidate = result.baseline.label, result.candidate.label
    request = {"baseline": baseline, "candidate": candidate, "threshold": result.threshold}
    run = context.new_run("compare", f"{candidate} against {baseline}", options, request)
    result = Comparison.model_validate(context.as_given(result.to_json()) | {"id": run.id})
    context.store.plans.add_decided(run, result)
    return result
