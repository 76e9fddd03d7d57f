"""The rates in docs/verifying.md. `pytest -m slow -s` on this file prints them."""

from collections import Counter

import pytest

from support.faults import FAULTS, KINDS, PRECISIONS, SCORES, count_verdicts


def check(kinds, precision, models, folder, **options):
    total = Counter()
    for kind in kinds:
        counts = count_verdicts(kind, precision, models, folder, **options)
        caught = {fault: counts[fault, False] for fault in FAULTS}
        planted = counts.total() - models
        print(f"\n{kind}, {precision}: {sum(caught.values())} of {planted} caught, {caught}")
        assert counts[None, True] == models, f"rounding alone raised an alarm in a {kind} output"
        total.update(caught=sum(caught.values()), planted=planted)
    assert total["caught"] >= 0.99 * total["planted"]


@pytest.mark.parametrize("precision", ["fp16", "fp8"])
def test_planted_faults_are_caught_and_rounding_is_not(precision, tmp_path):
    check(KINDS, precision, 5, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_documented_rates_hold(precision, tmp_path):
    check(KINDS, precision, 50, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "models", "repeats"),
    [((10, 10), 50, 5), ((1000, 100), 10, 2), ((10_000, 1000), 2, 1)],
)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_rates_hold_from_a_hundred_values_to_ten_million(
    precision, shape, models, repeats, tmp_path
):
    check(SCORES, precision, models, tmp_path, shape=shape, repeats=repeats)
