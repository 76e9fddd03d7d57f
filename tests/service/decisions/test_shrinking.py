import random
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.service.decisions.shrink.search import shrink
from trtq.service.decisions.subsets import BuildBudget, OutOfBuilds, SubsetSearch
from trtq.shared.model.cut_models import leading_to

widths = st.integers(1, 3)


def graph(seed, count):
    """Its nodes are in no order, as ONNX files may have them."""
    rng = random.Random(seed)
    place = rng.sample(range(count), count)
    sources = [[] for _ in place]
    for at in range(1, count):
        earlier = {rng.randrange(max(at - 20, 0), at) for _ in range(rng.randint(1, 3))}
        sources[place[at]] = [place[each] for each in earlier]
    return sources, place[-1], rng


def shrunk(sources, fails, builds=1000, width=1, **hints):
    sets = SubsetSearch(lambda asked: list(map(fails, asked)), BuildBudget(builds, width))
    with suppress(OutOfBuilds):
        shrink(sources, sets, **hints)
    assert sets.budget.spent <= builds
    return sets.best, sets.budget.spent


@given(st.integers(), widths)
@settings(max_examples=40)
def test_one_bad_node_among_500_is_found_in_few_builds(seed, width):
    sources, end, rng = graph(seed, 500)
    bad = rng.choice(leading_to(sources, [end]))
    for hints in ({}, {"end": end}):
        best, builds = shrunk(sources, lambda nodes: bad in nodes, width=width, **hints)
        assert best == {bad} and builds <= (11 if width == 1 else 20)
    assert shrunk(sources, lambda nodes: bad in nodes, blamed=bad) == ({bad}, 1)


@given(st.integers(), widths)
@settings(max_examples=40)
def test_a_fault_of_several_nodes_keeps_just_those_wherever_they_are(seed, width):
    sources, end, rng = graph(seed, 120)
    needed = set(rng.sample(range(120), rng.randint(1, 4)))
    hints = rng.choice([{}, {"end": end}, {"blamed": rng.randrange(120)}])
    assert shrunk(sources, lambda nodes: nodes >= needed, width=width, **hints)[0] == needed


@given(st.integers(), widths, st.integers(0, 40))
@settings(max_examples=40)
def test_the_result_was_seen_to_fail_though_the_fault_often_hides(seed, width, builds):
    sources, end, rng = graph(seed, 60)
    bad, showed = rng.randrange(60), [frozenset(range(60))]

    def fails(nodes):
        showed.extend([nodes] * (bad in nodes and rng.random() < 0.6))
        return nodes in showed

    assert shrunk(sources, fails, builds, width, end=end)[0] in showed


def test_a_wrong_value_is_followed_back_to_where_it_begins():
    chain = [[at - 1] if at else [] for at in range(50)]
    # From node 20 on, each node overflows on the values that it really had.
    assert shrunk(chain, lambda nodes: max(nodes) >= 20, end=49)[0] == {20}


@given(st.integers())
@settings(max_examples=20)
def test_each_node_comes_after_those_that_it_reads_and_a_cycle_does_no_harm(seed):
    sources, end, _ = graph(seed, 60)
    order = leading_to(sources, [end])
    assert all(set(sources[node]) <= set(order[:at]) for at, node in enumerate(order))
    assert shrunk([[1], [0], [2]], lambda nodes: nodes >= {0, 1})[0] == {0, 1}


def test_a_drop_does_not_send_the_search_back_over_the_nodes_that_were_just_needed():
    """Nine nodes can go only once the first has gone, as the nodes around a race may."""
    needed = set(range(10, 30))

    def fails(nodes):
        dropped = sets.best - nodes
        return needed <= nodes and (dropped == {0} or 0 not in sets.best)

    sets = SubsetSearch(lambda asked: list(map(fails, asked)), BuildBudget(1000))
    sets.record(frozenset(range(30)), True)
    sets.drop_unneeded([(node,) for node in range(30)])
    assert sets.best == needed and sets.budget.spent <= 110
