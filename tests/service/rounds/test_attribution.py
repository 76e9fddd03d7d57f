import pytest

from trtq.service.rounds.comparison import OutputChange, weigh
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.layers import explained
from trtq.shared.model.measurements import Benchmark, Environment, LayerTime, Mode, Summary
from trtq.shared.model.results import Job
from trtq.shared.stats.policy import DEFAULT_POLICY

OLD = "not controlled"


def side(ms, alone, kernels=None, state="switched", copies_ms=0):
    def summary(ms):
        return Summary(**dict.fromkeys(Summary.model_fields, ms))

    def layers(times):
        return [LayerTime(name=name, ms=t, mean_ms=t) for name, t in (times or {}).items()]

    benchmark = Benchmark(
        runtime="tensorrt",
        median_ms=ms,
        p99_ms=ms,
        throughput_qps=1000 / ms,
        iterations=300,
        stable=True,
        sampling_seconds=1,
        mode=Mode(cuda_graph=True, include_copies=bool(copies_ms), streams=1, state=state),
        shapes={},
        inputs_digest="0",
        latency=summary(ms),
        compute=summary(ms - copies_ms),
        h2d=summary(copies_ms) if copies_ms else None,
        layers=layers(alone),
        kernels=layers(kernels),
        environment=Environment(host="h", cpu="c", runtime_version="1", gpu="H200"),
    )
    job = Job.model_construct(
        id=f"{ms} {state}", status="succeeded", benchmark=benchmark, error=None
    )
    return Evidence("side", jobs=(job,) * 10)


def compare(baseline, candidate):
    found = weigh(baseline, candidate, DEFAULT_POLICY, OutputChange())
    return explained(found, baseline, candidate)


def shares(result, shown=10):
    return {p.label: round(p.share, 3) for p in (*result.layers[:shown], *result.beyond(shown))}


def test_shares_are_of_the_real_change_and_the_rest_is_unexplained():
    result = compare(side(1, {"a": 0.7, "b": 0.9}), side(1.2, {"a": 0.8, "b": 0.82}))
    assert shares(result) == {"a": 0.5, "b": -0.4, "unexplained": 0.9}
    assert shares(result, 1) == {"a": 0.5, "other layers": -0.4, "unexplained": 0.9}
    assert "separate pass" in result.layer_caveat


def test_a_layer_that_gained_a_memset_is_named_though_its_kernel_is_as_fast():
    kernels = {"a": 0.4, "b": 0.5}
    before, after = side(1, {"a": 2, "b": 2}, kernels), side(1.2, {"a": 2.2, "b": 2}, kernels)
    assert shares(compare(before, after))["a"] == 1


def test_kernel_times_are_never_set_against_the_separate_pass():
    result = compare(side(1, {"a": 1.5}), side(1.2, {"a": 1.6}, {"a": 1.1}))
    assert shares(result) == {"a": 0.5, "unexplained": 0.5}


def test_slower_copies_are_no_layers_doing():
    times = {"a": 0.8}
    result = compare(side(1, times, times, copies_ms=0.1), side(1.2, times, times, copies_ms=0.3))
    assert {k: v for k, v in shares(result).items() if v} == {"copies": 1}


@pytest.mark.parametrize("states", [(OLD, "switched"), ("switched", OLD), ("as loaded", OLD)])
def test_results_from_different_states_of_the_gpu_get_no_verdict(states):
    result = compare(side(0.422, {}, state=states[0]), side(0.395, {}, state=states[1]))
    assert (result.verdict, result.change) == ("incomparable", None)
    assert "GPU state" in result.reason and "--remeasure" in result.reason


def test_results_from_before_the_state_was_controlled_still_compare_with_each_other():
    assert compare(side(1, {}, state=OLD), side(2, {}, state=OLD)).verdict == "slower"
