"""Finds what was measured by its id, and compares two stored sides."""

from trtq.service.rounds.comparison import weigh
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.layers import explained
from trtq.service.rounds.outputs import OutputComparer
from trtq.service.rounds.past_spreads import Spreads, with_spreads
from trtq.service.rounds.result import Comparison
from trtq.shared.stats.policy import Policy
from trtq.storage.records import Target
from trtq.storage.store import Store


def find_measured(store: Store, id: str) -> Target:
    """The run or job with this id. `last` passes over runs that had no job."""
    if id == "last" and (newest := store.records.jobs(1)):
        id = newest[0].run_id
    return store.records.find(id)


def compare_measured(
    store: Store, before: Evidence, after: Evidence, policy: Policy, ignore_outputs: bool = False
) -> Comparison:
    on_trial = {name for job in before.jobs + after.jobs for name in (job.run_id, job.engine_id)}
    spreads = Spreads(store, apart=on_trial - {None})
    policy = with_spreads(policy, spreads.measured(before), spreads.measured(after))
    outputs = None if ignore_outputs else OutputComparer(store).compare(before, after)
    return explained(weigh(before, after, policy, outputs), before, after)
