import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.judging import BUDGET, add_rounds, cell, judged
from trtq.shared.errors import BadInput
from trtq.shared.stats.interval import estimate
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Spread, spread_among, spread_of
from trtq.shared.stats.verdict import judge

repeatable = settings(derandomize=True, deadline=None, max_examples=30, database=None)
close_rounds = st.lists(st.floats(0.95, 1.1), min_size=1, max_size=12)
any_rounds = close_rounds | st.lists(st.floats(1e-6, 1e7), min_size=1, max_size=4)


def test_bert_is_faster_by_11_percent_on_the_newer_version(recorded):
    judgement = judge(recorded["bert-6x384 1.4"], recorded["bert-6x384 1.5"])
    assert (judgement.verdict, judgement.spread_source) == ("faster", "rounds")
    assert judgement.change == pytest.approx(-0.11, abs=0.005)


def test_even_the_worst_halving_of_bert_is_the_same(recorded):
    ordered = sorted(recorded["bert-6x384 1.4"])
    assert judge(ordered[:10], ordered[10:]).verdict == "same"


@pytest.mark.parametrize("model", ["resnet50-fp16 1.4", "mlp 1.4"])
def test_splits_of_one_recording_rarely_differ(recorded, model):
    generator = random.Random(0)
    splits = [generator.sample(recorded[model], 20) for _ in range(500)]
    verdicts = [judge(split[:10], split[10:]).verdict for split in splits]
    assert verdicts.count("slower") + verdicts.count("faster") <= 5


def test_resnet_does_not_differ_across_versions(recorded):
    judgement = judge(recorded["resnet50-fp16 1.4"], recorded["resnet50-fp16 1.5"])
    assert judgement.verdict == "inconclusive"


@pytest.mark.parametrize("cells", [1, 50])
def test_single_runs_twice_apart_get_a_verdict(cells):
    judgement = judge([1.0], [2.0], Policy(cells=cells))
    assert (judgement.verdict, judgement.spread_source) == ("slower", "default")
    assert "default of 3%" in judgement.reason


def test_single_runs_4_percent_apart_say_what_would_settle_it():
    judgement = judge([1.0], [1.04])
    assert judgement.verdict == "inconclusive"
    assert f"About {judgement.rounds_needed} rounds a side" in judgement.reason


def test_a_calm_history_settles_single_runs(recorded):
    policy = Policy(spread=spread_of([recorded["bert-6x384 1.4"]] * 10))
    judgement = judge([1.0], [1.04], policy)
    assert (judgement.verdict, judgement.spread_source) == ("slower", "history")
    assert judge([1.0], [1.001], policy).verdict == "same"


@repeatable
@given(st.lists(st.floats(1, 1.003), min_size=12, max_size=12), st.sampled_from([None, 0.1]))
def test_six_rounds_a_side_that_agree_within_a_third_of_a_percent_are_the_same(rounds, others):
    policy = Policy(learned=others and Spread(others, 4))
    assert judge(rounds[:6], rounds[6:], policy).verdict == "same"
    assert BUDGET.judge(rounds[:6], rounds[6:], policy, 6).verdict == "same"


def test_calm_models_on_a_toolchain_stand_in_for_the_default_from_three_rounds_on():
    policy = Policy(learned=spread_among([Spread(0.002, 9), Spread(0.001, 9)]))
    assert judge([1.0] * 3, [1.001] * 3).verdict == "inconclusive"
    assert judge([1.0] * 2, [1.001] * 2, policy).verdict == "inconclusive"
    judgement = judge([1.0] * 3, [1.001] * 3, policy)
    assert (judgement.verdict, judgement.spread_source) == ("same", "toolchain")


def test_a_toolchain_noisier_than_the_default_takes_its_place():
    assert judge([1.0], [1.3]).verdict == "slower"
    policy = Policy(learned=spread_among([Spread(0.1, 9)] * 3))
    assert judge([1.0], [1.3], policy).verdict == "inconclusive"


def test_few_rounds_teach_nothing_and_one_wild_model_no_more_than_the_default():
    assert spread_among([Spread(0.001, 4), *[Spread(0.001, 1)] * 50]) is None
    assert spread_among([Spread(0.001, 9)] * 2 + [Spread(0.5, 9)]) == Spread(0.03, 4)


def test_the_luck_of_builds_cancels_between_rounds_of_the_same_engines():
    stored = [1.0, 1.08, 0.95, 1.03, 0.99, 1.06]
    tonight, matched = [ms * 1.001 for ms in stored], Policy(matched=True)
    assert judge(stored, tonight).verdict == "inconclusive"
    assert judge(stored, tonight, matched).verdict == "same"
    assert judge(stored, [ms * 1.03 for ms in stored], matched).verdict == "slower"


def test_a_calm_history_does_not_excuse_noisy_rounds():
    policy = Policy(spread=Spread(0.001, 500))
    assert judge([1.0, 1.2, 0.9], [1.3, 1.0, 1.0], policy).verdict == "inconclusive"


# Chance splits the modes by side 1 time in 4**count, which is within the rate from 4 rounds on.
@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_rounds_in_one_mode_a_side_get_no_verdict(count):
    assert judge([0.390] * count, [0.407] * count).verdict == "inconclusive"


def test_identical_medians_keep_an_interval_of_at_least_one_tick():
    judgement = judge([0.006016] * 200, [0.006016] * 200)
    assert judgement.verdict == "same"
    assert judgement.interval[1] >= 0.005


def test_one_step_of_a_coarse_timer_is_not_a_slowdown():
    judgement = judge([0.001] * 50, [0.001031] * 50)
    assert (judgement.verdict, judgement.rounds_needed) == ("inconclusive", None)
    assert "timer" in judgement.reason


def test_a_certain_change_within_the_threshold_is_the_same():
    assert judge([1.0] * 30, [1.01] * 30).verdict == "same"
    assert judge([1.0] * 30, [1.01] * 30, Policy(threshold=0.005)).verdict == "slower"


def test_the_rounds_asked_for_do_settle_it():
    needed = judge([1.0] * 2, [1.03] * 2).rounds_needed
    assert judge([1.0] * needed, [1.03] * needed).verdict == "slower"
    assert judge([1.0] * (needed - 1), [1.03] * (needed - 1)).verdict == "inconclusive"


@pytest.mark.parametrize("rounds", [[], [0.0], [-1.0], [1.0, math.nan], [math.inf]])
def test_impossible_rounds_are_refused_by_side(rounds):
    with pytest.raises(BadInput, match="the candidate"):
        judge([1.0], rounds)


@pytest.mark.parametrize("fields", [{"threshold": 2}, {"threshold": math.nan}])
def test_impossible_policies_are_refused(fields):
    with pytest.raises(BadInput):
        Policy(**fields)


@repeatable
@given(any_rounds, any_rounds)
def test_a_verdict_agrees_with_its_finite_interval(baseline, candidate):
    judgement = judge(baseline, candidate)
    low, high = judgement.interval
    assert -1 <= low <= judgement.change <= high < math.inf
    assert (judgement.verdict == "same") == (low >= -0.02 and high <= 0.02)
    assert (judgement.verdict == "slower") == (low > 0 and judgement.change > 0.02)
    assert (judgement.verdict == "faster") == (high < 0 and judgement.change < -0.02)


@repeatable
@given(close_rounds, close_rounds)
def test_swapping_sides_inverts_the_interval(baseline, candidate):
    low, high = judge(baseline, candidate).interval
    assert judge(candidate, baseline).interval == pytest.approx(
        (1 / (1 + high) - 1, 1 / (1 + low) - 1)
    )


@repeatable
@given(close_rounds, close_rounds, st.floats(1, 1000))
def test_unit_and_order_do_not_matter(baseline, candidate, scale):
    scaled = [[ms * scale for ms in reversed(side)] for side in (baseline, candidate)]
    assert judge(*scaled).interval == pytest.approx(judge(baseline, candidate).interval)


@repeatable
@given(any_rounds)
def test_an_estimate_lies_among_its_rounds(rounds):
    centre, low, high = estimate(rounds)
    assert 0 < low < centre < high < math.inf
    assert min(rounds) * 0.999 <= centre <= max(rounds) * 1.001


def test_a_shift_between_runs_is_not_spread():
    assert spread_of([[1.0, 1.01], [2.0, 2.02]]).deviation == pytest.approx(0.007, abs=1e-3)


def test_runs_of_one_round_give_a_spread_once_there_are_three():
    assert spread_of([]) is None
    assert spread_of([[1.0], [], [1.02]]) is None
    assert spread_of([[1.0], [1.02], [1.0]]).deviation == pytest.approx(0.014, abs=1e-3)


def test_adding_rounds_goes_on_until_two_pairs_exist():
    assert BUDGET.next_wave(0, None) == 2
    assert BUDGET.judge([1.0], [3.0], Policy(), 1).verdict == "inconclusive"
    found, pairs = add_rounds([1.0] * 5, [3.0] * 5)
    assert (found.verdict, pairs) == ("slower", 2)


def test_a_budget_of_one_is_a_plain_comparison():
    assert add_rounds([1.0], [2.0]) == (judge([1.0], [2.0]), 1)


def test_adding_rounds_ends_with_the_budget():
    found, pairs = add_rounds([1.0, 1.1] * 2, [1.1, 1.0] * 2)
    assert (found.verdict, pairs) == ("inconclusive", 4)


@repeatable
@given(st.lists(st.tuples(st.floats(1, 1.01), st.floats(1, 1.1)), min_size=1, max_size=10))
def test_a_look_is_never_bolder_than_a_fixed_comparison(pairs):
    baseline, candidate = zip(*pairs, strict=True)
    verdict = BUDGET.judge(baseline, candidate, Policy(), len(pairs)).verdict
    assert verdict in ("inconclusive", judge(baseline, candidate).verdict)


def test_a_suite_asks_more_of_an_alarm_and_no_more_of_same():
    noisy = [0.985, 1.015] * 5
    cells = [cell([1.0] * 10, [1.0] * 10)] * 200 + [
        cell(noisy, [ms * 1.035 for ms in noisy]),
        cell([1.0] * 10, [1.12] * 10),
        cell([1.0] * 10, [1.12] * 10, threshold=0.2),
    ]
    assert judge(noisy, [ms * 1.035 for ms in noisy]).verdict == "slower"
    verdicts = [result.verdict for result in judged(cells)[-4:]]
    assert verdicts == ["same", "inconclusive", "slower", "same"]


def test_a_cell_without_rounds_is_inconclusive():
    [result] = judged([cell([1.0], [])])
    assert (result.verdict, result.reason) == (
        "inconclusive",
        "There is no round to judge: it has no benchmark.",
    )
