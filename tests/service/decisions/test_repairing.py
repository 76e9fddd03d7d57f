import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.service.decisions.repair.result import Necessity
from trtq.service.decisions.repair.search import RepairSearch
from trtq.service.decisions.subsets import BuildBudget
from trtq.shared.model.survey import Markable, NarrowNode, Overflow, Survey


def chain(count, suspicion=lambda index: 0, overflows=()):
    """Node `n3` writes the tensor `t3`."""
    return Survey(
        nodes=[NarrowNode(name=f"n{i}", op="Add", suspicion=suspicion(i)) for i in range(count)],
        overflows=overflows,
        tensors={f"t{i}": Markable(inputs=[f"t{i - 1}"], suspects=[f"n{i}"]) for i in range(count)},
    )


def names(indexes):
    return frozenset(f"n{index}" for index in indexes)


def searched(survey, passes, mark=None, builds=1000, width=1):
    asked = []

    def ask(sets):
        assert 0 < len(sets) <= width
        asked.extend(sets)
        return [passes(nodes) for nodes in sets]

    search = RepairSearch(survey, ask, mark, BuildBudget(builds, width))
    search.run()
    assert len(set(asked)) == len(asked) <= search.sets.budget.spent <= builds
    return search


@given(st.sets(st.integers(0, 79), min_size=1, max_size=5), st.integers(), st.integers(1, 3))
def test_exactly_the_faulty_nodes_are_found_however_misleading_the_values(faulty, seed, width):
    rng = random.Random(seed)
    decoy = Overflow(nodes=sorted(names(rng.sample(range(80), rng.randrange(1, 6)))))
    survey = chain(80, lambda _: rng.random(), [decoy])
    search = searched(survey, lambda kept: kept >= names(faulty), width=width)
    assert search.finished and search.sets.best == names(faulty)
    assert {search.need_of(name) for name in names(faulty)} == {Necessity.FAILED_WITHOUT}


@given(st.integers(), st.integers(1, 3))
def test_the_result_passed_and_each_node_is_needed_even_where_keeping_more_can_hurt(seed, width):
    def passes(kept):
        noise = random.Random(f"{seed}{sorted(kept)}").uniform(-1.5, 1.5)
        return len(kept) == 20 or len(kept & names(range(0, 20, 2))) + noise > 4

    search = searched(chain(20), passes, width=width)
    assert passes(best := search.sets.best)
    assert not any(passes(best - {name}) for name in best)


@given(st.integers(1, 12), st.integers(1, 3))
def test_a_search_that_runs_out_of_builds_claims_only_what_it_saw(builds, width):
    faulty = names([3, 40, 41, 77])
    search = searched(chain(80), lambda kept: kept >= faulty, builds=builds, width=width)
    assert not search.finished
    for name in (best := search.sets.best) or ():
        assert best >= faulty and (name in faulty or search.need_of(name) == Necessity.UNTESTED)


def test_a_long_residual_stream_takes_one_build_and_a_harmless_overflow_is_dropped():
    stream = sorted(names(range(100, 148)))
    overflows = [Overflow(nodes=stream, certain=stream)]
    search = searched(chain(900, overflows=overflows), lambda kept: kept >= set(stream))
    assert (search.sets.best, search.sets.budget.spent) == (set(stream), 1)
    assert search.need_of("n120") == Necessity.OUT_OF_RANGE
    overflows.append(Overflow(nodes=["n5", "n6"], certain=["n5"]))
    search = searched(chain(900, overflows=overflows), lambda kept: kept >= set(stream))
    assert (search.sets.best, search.sets.budget.spent) == (set(stream), 2)


@pytest.mark.parametrize("faulty", [[611], [70, 611]])
def test_real_engines_locate_the_faults_that_the_values_do_not_show(faulty):
    def mark(kept, tensors):
        first = min((index for index in faulty if f"n{index}" not in kept), default=math.inf)
        return {name: int(name[1:]) < first for name in tensors}

    def spent(mark):
        search = searched(chain(900), lambda kept: kept >= names(faulty), mark)
        assert search.sets.best == names(faulty)
        return search.sets.budget.spent

    assert spent(mark) <= 5 * len(faulty) < spent(None)


def test_an_engine_that_was_not_checked_neither_passes_nor_shows_a_need():
    def passes(kept):
        return None if "n1" not in kept else "n2" in kept

    search = searched(chain(8), passes)
    assert search.sets.best == names([1, 2])
    assert (search.need_of("n1"), search.need_of("n2")) == (
        Necessity.UNTESTED,
        Necessity.FAILED_WITHOUT,
    )


def test_nothing_is_found_where_nothing_passes():
    search = searched(chain(300), lambda kept: False)
    assert search.finished and search.sets.best is None and names(range(300)) in search.sets.answers


def test_a_set_that_cannot_be_compiled_is_tried_again_with_its_neighbours():
    needed = sorted(names([20, 21]))
    tensors = {
        f"t{i}": Markable(inputs=[f"t{i - 1}"], suspects=[f"n{i}", f"n{i - 1}", f"n{i + 1}"])
        for i in range(1, 39)
    }
    survey = chain(40, overflows=[Overflow(nodes=needed, certain=needed)])

    def passes(kept):
        return kept >= set(needed) and ("n22" in kept or None)

    search = searched(survey.model_copy(update={"tensors": tensors}), passes, builds=6)
    assert search.finished and search.sets.best == names([20, 21, 22])
    assert search.need_of("n22") == Necessity.UNTESTED
