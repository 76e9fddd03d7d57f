import numpy as np
import onnx
import pytest

from support.models import T
from support.rewriting import Rewritten, stem
from support.verification_cases import Graph


@pytest.mark.parametrize("seed", range(60))
def test_a_strided_convolution_keeps_its_result_at_any_size_pad_stride_and_dilation(seed):
    rng = np.random.default_rng(seed)
    stride, channels = int(rng.integers(2, 6)), int(rng.integers(1, 5))
    kernel, dilations = rng.integers(1, 8, 2).tolist(), rng.choice([1, 1, 2, 3], 2).tolist()
    sizes = [
        (k - 1) * d + 1 + int(rng.integers(0, 12)) for k, d in zip(kernel, dilations, strict=True)
    ]
    how = {"strides": [stride] * 2, "dilations": dilations, "pads": rng.integers(0, 5, 4).tolist()}
    dynamic = seed % 3 == 0
    if seed % 6 == 1:
        how = {
            "strides": [stride] * 2,
            "auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]),
        }
    g = Graph(seed, x=["batch", channels, *(["height", "width"] if dynamic else sizes)])
    g.Conv("x", g.weight(5, channels, *kernel), *[g.weight(5)] * (seed % 2), out="y", **how)
    proto = g.model(
        opset=int(rng.choice([11, 17, 20])), y=(T.FLOAT, ["batch", 5, "rows", "columns"])
    )
    done = Rewritten(proto, "exact")
    assert "SpaceToDepth" in done.ops or ("auto_pad" in how and min(kernel) < stride)
    for more in range(stride if dynamic else 1):
        done.assert_same(
            {"x": rng.normal(size=(2, channels, sizes[0] + more, sizes[1])).astype("f")}
        )


def test_same_padding_that_would_be_negative_is_left_alone():
    g = Graph(0, x=[1, 3, 20, 20])
    g.Conv("x", g.weight(8, 3, 1, 1), strides=[4, 4], auto_pad="SAME_UPPER", out="y")
    assert Rewritten(g.model(y=(T.FLOAT, [1, 8, 5, 5])), "exact").ops == ["Conv"]


def test_a_size_of_minus_one_is_one_that_varies():
    g = Graph(0, x=[-1, 3, -1, -1])
    g.Conv("x", g.weight(8, 3, 4, 4), strides=[4, 4], out="y")
    done = Rewritten(g.model(y=(T.FLOAT, [-1, 8, -1, -1])), "patch_matmul")
    assert "MatMul" in done.ops
    done.assert_same({"x": np.random.default_rng(0).normal(size=(2, 3, 20, 23)).astype("f")})


def test_resnets_first_convolution_becomes_one_of_4_by_4_over_16_channels():
    done = Rewritten(stem(), "space_to_depth", precision="fp16")
    [weight] = (each for each in done.model.graph.initializer if len(each.dims) == 4)
    assert (weight.dims, weight.data_type) == ([16, 16, 4, 4], T.FLOAT16)
    assert done.record.passes["space_to_depth"] == ("first",)
    assert done.tensorrt_output_shape() == (-1, 16, 16, 16)


@pytest.mark.parametrize(
    "how", [{"strides": [1, 1]}, {"strides": [2, 1]}, {"strides": [2, 2], "group": 3}]
)
def test_other_convolutions_are_left_alone(how):
    g = Graph(0, x=[1, 3, 9, 9])
    g.Conv("x", g.weight(6, 3 // how.get("group", 1), 3, 3), out="y", **how)
    assert Rewritten(g.model(y=(T.FLOAT, [1, 6, "h", "w"])), "exact").ops == ["Conv"]


def test_a_weight_that_is_shared_and_external_keeps_its_shape_for_its_other_reader():
    g = Graph(0, x=[1, 3, 16, 16])
    weight = g.weight(16, 3, 7, 7)
    g.Conv("x", weight, strides=[2, 2], out="y")
    g.Conv("x", weight, out="z")
    proto = g.model(y=(T.FLOAT, [1, 16, 5, 5]), z=(T.FLOAT, [1, 16, 10, 10]))
    onnx.external_data_helper.convert_model_to_external_data(proto, location="weights")
    done = Rewritten(proto, "space_to_depth")
    assert done.ops.count("Conv") == 2 and done.source.with_name("weights").exists()
    done.assert_same({"x": np.random.default_rng(0).normal(size=(1, 3, 16, 16)).astype("f")})
