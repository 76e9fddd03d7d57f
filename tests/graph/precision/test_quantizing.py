import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import conversion_cases as cases
from support.conversion_cases import batches_for, floats, normal
from support.converting import Converted
from support.models import const, convnet, model, node
from trtq.graph.precision import thresholds
from trtq.shared.errors import BadInput

ROUNDING = {"int8": 0.03, "fp8": 0.07}


def product(weight):
    nodes = [node("MatMul", ["x", "w"], ["y"], "project")]
    return model(nodes, [floats("x", 256, 64)], [floats("y", 256, 32)], [const("w", weight)])


def residual(channels=32, kernel=3):
    pads, shape = [kernel // 2] * 4, (2, channels, 8, 8)
    nodes = [
        node("Conv", ["x", "u"], ["first"], "first", pads=pads),
        node("Relu", ["first"], ["active"], "relu"),
        node("Conv", ["active", "v"], ["second"], "second", pads=pads),
        node("Add", ["x", "second"], ["y"], "join"),
    ]
    weights = [normal(name, channels, channels, kernel, kernel) for name in "uv"]
    return model(nodes, [floats("x", *shape)], [floats("y", *shape)], weights)


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def weights_of(converted):
    return {each.name: numpy_helper.to_array(each) for each in converted.model.graph.initializer}


@pytest.mark.parametrize("precision", ROUNDING)
@pytest.mark.parametrize("proto", [cases.mlp(), cases.opset_11(), cases.rms_norm(), residual()])
def test_weighted_nodes_are_quantized_and_the_rest_runs_in_fp16(proto, precision):
    converted = Converted(proto, precision)
    onnx.checker.check_model(converted.model, full_check=True)
    weighted = [n for n in proto.graph.node if n.op_type in ("Conv", "Gemm", "MatMul")]
    assert set(converted.record.quantized) - {"join"} == {each.name for each in weighted}
    writers = {name: each.op_type for each in converted.model.graph.node for name in each.output}
    for each in (converted.node(original.name) for original in weighted):
        weight = "Transpose" if each.op_type == "MatMul" else "DequantizeLinear"
        assert [writers[name] for name in each.input[:2]] == ["DequantizeLinear", weight]
        assert converted.type_of(each.input[0]) == "FLOAT16"
    rest = [n for n in proto.graph.node if n.op_type in ("Relu", "Softmax")]
    assert all(converted.type_of(converted.node(n.name).output[0]) == "FLOAT16" for n in rest)
    assert converted.record.rest == "fp16" and converted.tensorrt_output_shape()
    assert 1e-4 < Converted(proto, precision, on_cpu=True).error() < ROUNDING[precision]


def test_the_graph_for_a_gpu_computes_the_same_as_the_original():
    assert Converted(cases.mlp(), "int8").error() < ROUNDING["int8"]


def test_what_cannot_be_quantized_is_listed_with_its_reason():
    attention = Converted(cases.masked_attention(), "int8", keep_fp32=["query"]).record
    assert attention.not_quantized == {"kept_fp32": ("query",)}
    on_cpu = Converted(cases.masked_attention(), "int8", on_cpu=True).record
    assert on_cpu.not_quantized == {"no_weights": ("score", "mix")}
    branches = Converted(cases.branch_reads_outside(), "fp8").record
    assert sorted(branches.not_quantized["subgraph"]) == ["times_u", "times_v"]


def test_the_skip_input_of_an_add_shares_the_pair_of_the_convolution_that_reads_it():
    converted = Converted(residual(), "int8")
    assert converted.node("join").input[:] == [converted.node("first").input[0], "second"]
    assert converted.error() < ROUNDING["int8"]


def test_both_products_of_attention_are_quantized_unless_they_are_kept():
    converted = Converted(cases.masked_attention(), "int8", keep_fp32=["mix"])
    assert "score" in converted.record.quantized and converted.error() < ROUNDING["int8"]
    assert converted.record.not_quantized == {"kept_fp32": ("mix",)}


@pytest.mark.parametrize(
    ("rows", "inner", "columns", "pays"),
    [(2, 16, 16, True), (1, 64, 64, False), (8, 15, 64, False), (8, 64, 15, False)],
)
def test_a_product_with_a_vector_or_a_narrow_matrix_is_left(rows, inner, columns, pays):
    nodes, weight = [node("MatMul", ["x", "w"], ["y"], "project")], normal("w", inner, columns)
    proto = model(nodes, [floats("x", rows, inner)], [floats("y", rows, columns)], [weight])
    left = Converted(proto, "int8").record.not_quantized
    assert left == ({} if pays else {"slower": ("project",)})


@pytest.mark.parametrize("proto", [residual(channels=16), residual(kernel=7)])
def test_fp8_leaves_a_convolution_with_few_channels_or_a_large_filter(proto):
    assert Converted(proto, "fp8").record.not_quantized == {"slower": ("first", "second")}
    assert not Converted(proto, "int8").record.not_quantized


def test_a_toolchain_with_8_bit_faults_gets_fp32_scales_and_no_int8_convolution():
    converted = Converted(convnet(0), "int8", has_8_bit_faults=True)
    assert converted.record.not_quantized["toolchain"] == ("conv0", "conv1", "conv2")
    for precision in ROUNDING:
        converted = Converted(cases.mlp(), precision, has_8_bit_faults=True)
        assert converted.type_of(converted.node("first").input[0]) == "FLOAT"


def test_a_matrix_is_stored_with_a_row_for_each_output_channel():
    converted = Converted(product(weight := gaussian(64, 32)), "fp8")
    np.testing.assert_array_equal(weights_of(converted)["w"], weight.T.astype("e"))


def test_a_tied_weight_is_quantized_after_its_transpose():
    nodes = [
        node("MatMul", ["x", "w"], ["h"], "encode"),
        node("Transpose", ["w"], ["tied"]),
        node("MatMul", ["h", "tied"], ["y"], "decode"),
    ]
    proto = model(nodes, [floats("x", 4, 64)], [floats("y", 4, 64)], [normal("w", 64, 32)])
    converted = Converted(proto, "int8")
    assert converted.record.quantized == ("encode", "decode") and converted.error() < 0.03


@pytest.mark.parametrize("size", [1e-5, 5000])
def test_calibration_keeps_what_fp16_cannot_hold_in_fp32(size):
    converted = Converted(cases.mlp(size=size), "int8")
    assert converted.record.quantized == ("first", "second") and converted.error() < 0.03
    assert "relu" in converted.kept["range"]


@pytest.mark.parametrize("fill", [-np.inf, np.inf, np.nan])
@pytest.mark.parametrize(
    ("precision", "method"), [("int8", "minmax"), ("int8", "entropy"), ("fp8", "percentile")]
)
def test_a_value_that_is_not_finite_does_not_hide_its_tensors_peak(precision, method, fill):
    converted = Converted(cases.masked_peak(fill), precision, method=method)
    assert converted.record.out_of_range.calibrated == ("loud",)
    assert converted.kept["range"] == {"amplify", "soften"}


def test_a_few_loud_channels_do_not_drown_the_others():
    loud = np.where(np.arange(64) < 2, 100, 1).astype("f")
    proto = product(gaussian(64, 32) / loud[:, None])
    converted = Converted(proto, "int8", [{"x": gaussian(256, 64, seed=1) * loud}], on_cpu=True)
    assert converted.record.quantized and converted.error() < 0.03


def test_channels_that_were_quiet_in_one_calibration_row_are_not_clipped_later():
    row = np.linspace(-1, 1, 64, dtype="f")
    batches = [{"x": np.tile(row, (256, 1))}]
    converted = Converted(product(gaussian(64, 32)), "int8", batches, on_cpu=True)
    assert converted.error({"x": np.tile(np.roll(row, 32), (256, 1))}) < 0.03


def test_a_node_whose_huge_weight_meets_a_huge_activation_is_left_in_fp16():
    weight, x = gaussian(64, 32), gaussian(256, 64, seed=1)
    weight[0, 0], x[0, 0] = 500, 200
    record = Converted(product(weight), "int8", [{"x": x}]).record
    assert record.not_quantized == {"outliers": ("project",)} and not record.quantized


def test_percentile_and_entropy_clip_a_stray_value_that_min_max_follows():
    proto = convnet(0, blocks=1)
    batches = [{"image": gaussian(8, 3, 32, 32, seed=seed)} for seed in range(3)]
    batches[1]["image"].flat[0] = 40

    def clip(method):
        converted = Converted(proto, "int8", batches, method, on_cpu=True)
        assert (converted.record.method, converted.record.batches) == (method, 3)
        return weights_of(converted)["image_scale"] * 127

    assert clip("minmax") == pytest.approx(40)
    assert 3.6 < clip("percentile") < 4.3 and 3 < clip("entropy") < 6


@pytest.mark.parametrize("seed", range(5))
def test_a_percentile_of_the_histogram_is_that_of_the_values(seed):
    values = np.maximum(gaussian(20_000, seed=seed), 0) ** (1 + seed / 2)
    found = thresholds.by_percentile(thresholds.histogram(values, values.max()), 99) * values.max()
    assert found == pytest.approx(np.percentile(values[values > 0], 99), rel=0.02)


def test_entropy_does_not_clip_evenly_spread_values():
    values = np.random.default_rng(0).uniform(-1, 1, 200_000).astype("f")
    assert thresholds.by_entropy(thresholds.histogram(values, 1)) > 0.98


def test_every_scale_is_positive_though_a_channel_or_an_input_is_all_zero():
    weight = gaussian(64, 32) * (np.arange(32) > 0)
    converted = Converted(product(weight), "int8", [{"x": np.zeros((256, 64), "f")}], "entropy")
    scales = [array for name, array in weights_of(converted).items() if name.endswith("_scale")]
    assert len(scales) == 2 and all((scale > 0).all() for scale in scales)


def test_a_batch_that_makes_nan_is_named():
    batches = batches_for(proto := cases.mlp())
    batches[1]["x"][0, 0] = np.nan
    with pytest.raises(BadInput, match="calibration batch 2 makes the tensor 'x' NaN"):
        Converted(proto, "int8", batches)
