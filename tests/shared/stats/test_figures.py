from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.service.suites.history import open_alarm
from trtq.shared.stats.headline import TimedRound, bulk_of, level_of, standing
from trtq.shared.stats.interval import estimate
from trtq.shared.stats.latency import summarize

TIMES = st.floats(1e-3, 1e3)


@given(st.lists(TIMES, min_size=1, max_size=300))
def test_the_bulk_holds_the_median_and_has_the_p99_that_is_reported(samples):
    bulk, summary = bulk_of(sorted(samples)), summarize(samples)
    assert bulk.p99 == summary.p99
    assert bulk.samples[0] <= summary.median <= bulk.samples[-1] <= summary.p99


@pytest.mark.parametrize(("stalls", "cut"), [(0, False), (10, False), (11, True), (400, True)])
def test_the_bulk_ends_where_stalls_begin(stalls, cut):
    bulk = bulk_of([1 + n / 50_000 for n in range(1000 - stalls)] + [20.0] * stalls)
    assert (bulk.samples[-1] < 1.02, bulk.cut_short) == (True, cut)


@given(st.lists(TIMES, min_size=1, max_size=10))
def test_a_cells_figure_is_the_one_that_verdicts_rest_on(rounds):
    assert level_of(rounds) == pytest.approx(estimate(rounds).centre)


def test_disturbed_rounds_and_a_sweeps_first_count_only_where_there_is_no_other():
    rounds = [TimedRound("a", 1, True), TimedRound("b", 2, False), TimedRound("c", 3, True)]
    assert standing(rounds) == {"a", "c"}
    assert standing(rounds, screening_rounds=1) == {"c"}
    assert standing(rounds[:1], screening_rounds=1) == {"a"}
    assert standing(rounds[1:2]) == {"b"}


@pytest.mark.parametrize(
    ("verdicts", "index"),
    [
        ("new broken same", None),
        ("same broken broken", 1),
        ("broken same slower broken skipped", 3),
        ("same slower slower inconclusive", 1),
        ("same skipped unverified", 2),
        ("same broken inconclusive", 2),
        ("same slower broken inconclusive", 1),
        ("same broken inconclusive broken broken unverified", 3),
        ("same broken broken*", None),
        ("same broken* slower", 2),
    ],
)
def test_a_history_heads_with_the_worst_since_its_last_good_run(verdicts, index):
    """The run with a star was promoted."""
    words = verdicts.split()
    points = [
        SimpleNamespace(verdict=word.rstrip("*"), run_id=n, ms=1) for n, word in enumerate(words)
    ]
    promoted = next((n for n, word in enumerate(words) if "*" in word), None)
    history = SimpleNamespace(points=points, baseline_run_id=promoted)
    assert getattr(open_alarm(history), "run_id", None) == index
