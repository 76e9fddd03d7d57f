import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.shared.stats.shifts import Trend, find_shifts


def history(levels, night_noise=0.0):
    generator = random.Random(0)
    nights = [level * generator.lognormvariate(0, night_noise) for level in levels]
    return [[night * generator.lognormvariate(0, 0.002) for _ in range(3)] for night in nights]


def marks(levels, night_noise=0.0):
    return [shift.index for shift in find_shifts(history(levels, night_noise)).shifts]


def test_a_regression_and_its_fix_are_both_marked():
    trend = find_shifts(history([1.0] * 10 + [1.1] * 5 + [1.0] * 10))
    assert [shift.index for shift in trend.shifts] == [10, 15]
    assert [shift.change for shift in trend.shifts] == pytest.approx([0.1, -0.091], abs=0.005)
    assert trend.drift.verdict == "same"


def test_a_jump_in_the_latest_run_is_marked():
    assert marks([1.0] * 10 + [1.12]) == [10]


def test_a_short_history_shows_a_large_jump():
    assert marks([1.0, 2.0]) == [1]
    assert marks([1.0, 1.0, 1.2, 1.2]) == [2]


def test_one_odd_run_is_not_a_level():
    assert marks([1.0] * 8 + [1.5] + [1.0] * 8 + [1.1] * 8) == [17]


def test_steps_on_consecutive_runs_are_each_marked():
    assert marks([1.0] * 8 + [1.2] + [1.4] * 8) == [8, 9]


def test_luck_that_a_whole_night_shares_is_not_a_shift():
    assert marks([1.0] * 40, night_noise=0.04) == []


def test_drift_too_slow_to_mark_is_still_caught():
    trend = find_shifts(history([1 + 0.001 * night for night in range(32)]))
    assert trend.shifts == ()
    assert trend.drift.verdict == "slower"
    assert trend.drift.change == pytest.approx(0.027, abs=0.004)


def test_fewer_than_two_runs_have_no_trend():
    assert find_shifts([]) == find_shifts([[1.0]]) == Trend((), None)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.sampled_from([1.0, 1.01, 1.3, 2.0, 50.0]), min_size=2, max_size=20))
def test_marks_are_ordered_and_beyond_the_threshold(levels):
    shifts = find_shifts([[level] * 2 for level in levels]).shifts
    indexes = [shift.index for shift in shifts]
    assert indexes == sorted(set(indexes) & set(range(1, len(levels))))
    assert all(abs(shift.change) > 0.02 for shift in shifts)
