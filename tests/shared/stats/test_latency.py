import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.shared.model.measurements import Environment, Mode
from trtq.shared.options import Options
from trtq.shared.stats.latency import StoppingRule, explain, is_stable, summarize

RNG = np.random.default_rng(0)
QUIET, NOISY = RNG.normal(1, 0.002, 300), RNG.normal(1, 0.2, 300)


@given(st.lists(st.floats(0.001, 1e4), min_size=1, max_size=400))
def test_percentiles_are_ordered_samples_that_cover_their_share(samples):
    summary = summarize(samples)
    assert summary.min <= summary.median <= summary.p90 <= summary.p95 <= summary.p99 <= summary.max
    for share, value in ((90, summary.p90), (95, summary.p95), (99, summary.p99)):
        assert value in samples
        assert 100 * sum(sample <= value for sample in samples) >= share * len(samples)


def test_a_known_series_has_known_figures():
    summary = summarize(range(1, 101))
    assert (summary.median, summary.mean, summary.p90, summary.p99) == (50.5, 50.5, 90, 99)


def test_noise_drift_and_too_few_samples_are_unstable():
    assert is_stable(QUIET)
    assert not is_stable(NOISY)
    assert not is_stable(QUIET + np.linspace(0, 0.01, 300))
    assert not is_stable(QUIET[:9])


def test_sampling_stops_when_stable_or_at_the_cap():
    rule = StoppingRule(Options())
    assert [rule.done(QUIET, seconds) for seconds in (0.1, 0.2)] == [False, True]
    assert [rule.done(NOISY, seconds) for seconds in (2.9, 3)] == [False, True]


def test_a_given_count_or_duration_overrides_stability():
    counted = StoppingRule(Options.of({"iterations": 310}))
    assert not counted.done(QUIET, 99) and counted.room(300, 64) == 10
    assert not StoppingRule(Options.of({"duration": 5})).done(QUIET, 4)


def test_what_spoils_a_result_is_explained():
    quiet, mode = summarize(QUIET), Mode(cuda_graph=False, include_copies=False, streams=1)
    alone = Environment(host="h", cpu="c", runtime_version="1")
    crowded = alone.model_copy(update={"other_processes": 1, "throttle_reasons": ("power cap",)})
    assert explain(quiet, quiet, summarize(QUIET / 10), True, mode, alone) == ()
    unstable, bound, throttled, shared = explain(quiet, quiet, quiet, False, mode, crowded)
    assert "did not settle" in unstable and "A CUDA graph would help" in bound
    assert "power cap" in throttled and "other process" in shared


@pytest.mark.parametrize(
    ("reasons", "disturbance"),
    [(["power cap"], None), (["power cap", "thermal slowdown"], "throttled")],
)
def test_reaching_the_power_cap_is_the_engines_own_doing(reasons, disturbance):
    found = Environment(host="h", cpu="c", runtime_version="1", throttle_reasons=reasons)
    assert found.disturbance == disturbance
