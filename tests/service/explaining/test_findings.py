"""Limits and findings on constructed times."""

from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.models import T
from support.verification_cases import Graph
from trtq.graph.cost import count
from trtq.service.explaining.findings import Examined, findings
from trtq.service.explaining.layers import timed_layers, with_limit, without_overhead
from trtq.shared.model.explanations import Explanation, Layer, Peaks
from trtq.shared.model.measurements import LayerTime
from trtq.web import diagrams


def timed(name, ms, *sources):
    return LayerTime(name=name, ms=ms, mean_ms=ms, sources=sources)


@pytest.fixture
def nodes():
    g = Graph(0, x=[64, 3, 8, 8])
    first = g.Conv("x", g.weight(8, 3, 2, 2), strides=[2, 2], name="conv")
    g.Softmax(g.Transpose(first, name="turn"), out="y", name="softmax")
    onnx.save(g.model(y=(T.FLOAT, None)), "model.onnx")
    return {node.name: node for node in count(Path("model.onnx"), {})}


def found_in(nodes, ms, **known):
    layers = timed_layers(list(nodes.values()), [timed(name, ms, name) for name in nodes], {})
    examined = Examined(
        "my model.onnx", nodes, {"conv": "patch_matmul"}, compute_ms=3 * ms, **known
    )
    return {finding.kind: finding for finding in findings(examined, layers)}


@given(st.lists(st.floats(0, 10), min_size=1), st.floats(0.001, 20))
def test_layers_lose_one_overhead_until_they_fit_the_whole(times, whole):
    layers = [Layer(name="", work="other", block="", ms=ms) for ms in times]
    fitted = [layer.ms for layer in without_overhead(layers, whole)]
    assert sum(fitted) == pytest.approx(min(sum(times), whole))
    losses = [before - after for before, after in zip(times, fitted, strict=True) if after]
    assert losses == pytest.approx(losses[:1] * len(losses), abs=1e-9)


def test_overhead_is_not_taken_from_what_a_layer_needs_at_its_limit():
    layers = [Layer(name="", work="other", block="", ms=5, limit_ms=ms) for ms in (4, 1, 6)]
    assert [layer.ms for layer in without_overhead(layers, 11)] == [4, 2, 5]


@pytest.mark.parametrize(
    ("flops", "size", "bound", "limit_ms"),
    [(2e9, 1e6, "compute", 2), (1e6, 3e6, "memory", 3), (10, 10, "launch", 0.002)],
)
def test_a_layers_limit_is_the_longest_of_three_times(flops, size, bound, limit_ms):
    peaks = Peaks(flops_per_second={"fp16": 1e12}, bytes_per_second=1e9, launch_ms=0.002)
    known = {"name": "", "work": "products", "block": "", "flops": flops, "bytes": size, "ms": 5}
    layer = with_limit(Layer(precision="fp16", **known), True, peaks)
    assert (layer.bound, layer.limit_ms) == (bound, pytest.approx(limit_ms))
    assert with_limit(Layer(precision="int8", **known), True, peaks).limit_ms is None


def test_only_the_first_32_mib_move_at_the_rate_of_the_cache():
    peaks = Peaks(bytes_per_second=1 << 30, cached_bytes_per_second=2 << 30)
    assert [peaks.moving_ms(mib << 20) * 1.024 for mib in (16, 64)] == pytest.approx([8, 48])


def test_a_kept_softmax_and_a_transpose_are_found(nodes):
    narrow = {name: node._replace(precision="fp16") for name, node in nodes.items()}
    found = found_in(narrow, 1, precision="fp16", kept_on_request=["softmax"])
    assert (found["fp32_island"].nodes, found["moving_data"].nodes) == (("softmax",), ("turn",))
    assert "fp32_island" not in found_in(nodes, 1)


def test_a_rewrite_that_was_measured_to_lose_is_not_advised(nodes):
    advice = found_in(nodes, 1)["misaligned_convolution"].advice
    assert advice == "trtq optimize 'my model.onnx', or with no search --rewrite patch_matmul"
    lost = found_in(nodes, 1, losers={"patch_matmul": "0123456789"})["misaligned_convolution"]
    assert "optimize" not in lost.advice and "gained nothing in job 01234567" in lost.advice


def test_a_small_batch_and_host_copies_are_found_only_where_they_dominate(nodes):
    assert {"small_batch", "host_copies"} <= found_in(nodes, 0.002, copies_ms=0.01).keys()
    assert not {"small_batch", "host_copies"} & found_in(nodes, 1, copies_ms=0.01).keys()


@pytest.mark.parametrize("block", ["", "part{}"])
def test_a_diagram_of_a_thousand_layers_has_few_boxes_and_all_their_time(block):
    layers = [
        Layer(name=f"n{n}", work="other", block=block.format(n), ms=n + 1, after=[n - 1] * bool(n))
        for n in range(1000)
    ]
    found = Explanation(model="", shapes={}, flops=0, layers=layers, groups=(), findings=())
    whole = diagrams.of_blocks(found)
    assert sum(box.ms for box in whole.boxes) == 500_500
    assert max(len(each.boxes) for each in (whole, diagrams.inside(found, whole.boxes[0]))) <= 25
