"""Compares what has already been measured."""

from trtq.service.rounds.comparison import weigh
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.layers import explained
from trtq.service.rounds.outputs import OutputComparer
from trtq.service.rounds.past_spreads import Spreads, with_spreads
from trtq.service.rounds.result import Comparison
from trtq.service.rounds.sides import find_side
from trtq.shared.files import PathLike
from trtq.shared.stats.policy import Policy
from trtq.storage.store import Store


def compare_named(
    store: Store,
    baseline: PathLike,
    candidate: PathLike,
    threshold: float,
    cell: str | None,
    ignore_outputs: bool,
) -> Comparison:
    """Finds the two sides and compares them. A side may be a path, so this is not for a visitor."""
    policy = Policy(threshold)
    before, after = find_side(store, baseline, cell), find_side(store, candidate, cell)
    return compare_measured(store, before, after, policy, ignore_outputs)


def compare_measured(
    store: Store, before: Evidence, after: Evidence, policy: Policy, ignore_outputs: bool = False
) -> Comparison:
    on_trial = {name for job in before.jobs + after.jobs for name in (job.run_id, job.engine_id)}
    spreads = Spreads(store, apart=on_trial - {None})
    policy = with_spreads(policy, spreads.measured(before), spreads.measured(after))
    outputs = None if ignore_outputs else OutputComparer(store).compare(before, after)
    return explained(weigh(before, after, policy, outputs), before, after)
