import random

import pytest

from trtq.shared.stats.latency import WarmUp, warm_up


def run(ms_at, least_ms=200):
    """Warms up something whose turn takes `ms_at(time so far)`. Also returns how long that took."""
    clock = [0.0]

    def run_turns(count):
        clock[0] += count * (ms := ms_at(clock[0]))
        return ms

    return warm_up(run_turns, least_ms), clock[0]


def test_steady_engine_is_warmed_up_no_longer_than_asked():
    warm, spent = run(lambda _: 0.4)
    assert (warm.settled, warm.turn_ms) == (True, 0.4)
    assert 200 <= spent < 225


@pytest.mark.parametrize("start", [1.024, 0.95])
def test_warm_up_goes_on_until_a_drift_has_ended(start):
    warm, spent = run(lambda now: 0.4 * (1 + (start - 1) * max(1 - now / 300, 0)))
    assert warm.turn_ms == pytest.approx(0.4, rel=0.001)
    assert 300 < spent < 500


@pytest.mark.parametrize(("least", "most"), [(0, 1), (10, 111), (200, 2021), (60_000, 61_900)])
def test_endless_drift_is_given_up_on(least, most):
    _, spent = run(lambda now: 1 + now / 10_000 if least > 200 else 1.001**now, least)
    assert least <= spent <= most * 1.01


def test_inference_longer_than_the_warm_up_runs_once_or_twice():
    assert run(lambda _: 5000)[1] == 5000
    assert run(lambda _: 500)[1] == 1000


@pytest.mark.parametrize("noise", [0.0005, 0.01, 0.3])
def test_noise_neither_prolongs_a_warm_up_nor_often_looks_like_two_speeds(noise):
    rng = random.Random(0)
    runs = [run(lambda _: 0.4 * rng.lognormvariate(0, noise)) for _ in range(400)]
    assert max(spent for _, spent in runs) < 400
    assert sum(a.differs_from(b) for (a, _), (b, _) in zip(runs[::2], runs[1::2], strict=True)) < 12


@pytest.mark.parametrize(("factor", "differs"), [(0.94, True), (1.02, True), (0.995, False)])
def test_speeds_differ_beyond_one_percent(factor, differs):
    windows = [0.5, 0.4221, 0.4219, 0.4220, 0.4222]
    assert WarmUp([factor * ms for ms in windows]).differs_from(WarmUp(windows)) is differs


def test_too_short_a_warm_up_shows_no_second_speed():
    assert not WarmUp([0.3]).differs_from(WarmUp([0.5]))
