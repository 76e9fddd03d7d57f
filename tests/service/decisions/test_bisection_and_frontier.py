from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.service.decisions.bisect.result import Probe
from trtq.service.decisions.bisect.search import concluded, next_toolchain
from trtq.service.decisions.sweep.ranking import frontier
from trtq.service.rounds.result import Comparison, Side

repeatable = settings(derandomize=True, deadline=None, max_examples=30, database=None)


class Point(NamedTuple):
    latency_ms: float
    throughput: float
    dropped: None = None


def search(truth):
    """Returns the indexes that the bisection names, and the number of its probes."""
    probes, side = {}, Side(label="")
    compared = Comparison(verdict="same", reason="", threshold=0.02, baseline=side, candidate=side)
    while (at := next_toolchain(len(truth), probes)) is not None:
        assert at not in probes
        probes[at] = Probe(toolchain=str(at), outcome=truth[at], comparison=compared)
    found = concluded("", "", [str(at) for at in range(len(truth))], probes)
    first_bad, suspects = found.first_bad and int(found.first_bad), tuple(map(int, found.suspects))
    return SimpleNamespace(first_bad=first_bad, suspects=suspects), len(probes)


@pytest.mark.parametrize("first_bad", [1, 2, 7, 15, 16])
def test_bisection_finds_the_first_bad_entry_in_few_probes(first_bad):
    state, probes = search(["good"] * first_bad + ["bad"] * (17 - first_bad))
    assert state.first_bad == first_bad
    assert probes <= 5


def test_a_good_last_entry_ends_the_search():
    state, probes = search(["good"] * 9)
    assert (state.first_bad, state.suspects, probes) == (None, (), 1)


def test_undecidable_entries_leave_several_suspects():
    state, _ = search(["good", "good", "undecidable", "bad", "bad"])
    assert (state.first_bad, state.suspects) == (None, (2, 3))


@repeatable
@given(st.integers(1, 11), st.sets(st.integers(1, 11)))
def test_the_culprit_is_always_among_the_suspects(first_bad, hidden):
    truth = ["good"] * first_bad + ["bad"] * (12 - first_bad)
    state, _ = search(["undecidable" if i in hidden else each for i, each in enumerate(truth)])
    assert first_bad in state.suspects
    assert state.first_bad in (None, first_bad)


def test_the_best_point_has_the_highest_throughput_within_the_limit():
    points = {"b8": Point(4, 2000), "b1": Point(1, 1000), "poor": Point(3, 900)}
    assert frontier(points) == ["b1", "b8"]


@repeatable
@given(st.lists(st.builds(Point, st.integers(1, 5), st.integers(1, 5), st.none()), unique=True))
def test_the_frontier_is_exactly_the_unbeaten_points(points):
    def beaten(point):
        others = (other for other in points if other != point)
        return any(
            other.latency_ms <= point.latency_ms and other.throughput >= point.throughput
            for other in others
        )

    assert set(frontier({point: point for point in points})) == {
        point for point in points if not beaten(point)
    }
