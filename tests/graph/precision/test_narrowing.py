import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto as T

from support import conversion_cases as cases
from support.conversion_cases import floats, normal
from support.converting import Converted, run
from support.models import const, model, node, value
from trtq.shared.errors import BadInput

NARROW = {"fp16": "FLOAT16", "bf16": "BFLOAT16"}
ROUNDING = {"fp16": 2e-3, "bf16": 2e-2}
NORM = {"norm": set(cases.RMS_NORM)}


def chain(*nodes, weights=(), opset=17, **more):
    """The nodes between two matrix products, from the tensor `a` to `b`."""
    first, last = (
        node("MatMul", ["x", "u"], ["a"], "first"),
        node("MatMul", ["b", "v"], ["y"], "last"),
    )
    weights = [normal("u", 16, 16), normal("v", 16, 16, seed=1), *weights]
    inputs, outputs = [floats("x", 4, 16)], [floats("y", 4, 16)]
    return model([first, *nodes, last], inputs, outputs, weights, opset, **more)


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize(
    ("case", "kept", "shape"),
    [
        ("mlp", {}, (16, 32)),
        ("opset_11", {}, (-1, 1, 16)),
        ("branch_reads_outside", {}, (2, 32)),
        ("resize_by_a_constant", {}, (1, 4, 32, 32)),
        ("resize_thirds", {"index": {"ratio"}}, None),
        ("far_positions", {"index": {"cast", "column", "turn", "wave"}}, (8, 8)),
        ("rms_norm", NORM, (4, 16)),
        ("rms_norm_in_a_function", NORM, (4, 16)),
        ("rms_norm_in_a_loop", NORM, (4, 16)),
        (
            "masked_attention",
            {"index": {"cast", "invert"}, "range": {"penalize", "hide", "soften"}},
            (16, 32),
        ),
    ],
)
def test_a_model_keeps_its_meaning_and_only_what_needs_it_stays_in_fp32(
    case, kept, shape, precision
):
    proto = getattr(cases, case)()
    converted = Converted(proto, precision)
    assert converted.kept == kept and converted.record.unchecked is None
    onnx.checker.check_model(converted.model, full_check=True)
    found = converted.tensorrt_output_shape()
    assert shape in (None, found)
    assert 0 < Converted(proto, precision, on_cpu=True).error() < ROUNDING[precision]


def test_the_form_for_a_cpu_overflows_as_a_gpu_would_until_the_node_is_kept():
    proto = cases.mlp(size=100)
    assert Converted(proto, "fp16", on_cpu=True).error() == np.inf
    assert Converted(proto, "fp16", on_cpu=True, keep_fp32=["op:Gemm"]).error() < 2e-3


def test_a_row_that_is_all_masked_keeps_the_values_that_fp32_gives_it():
    converted = Converted(cases.masked_attention(), "fp16", on_cpu=True)
    assert converted.error(converted.batches[0] | {"mask": np.zeros(16, np.int64)}) < 2e-3


@pytest.mark.parametrize("precision", NARROW)
def test_a_random_operator_stays_in_fp32(precision):
    converted = Converted(cases.noise(), precision)
    assert converted.kept == {"random": {"draw"}} and converted.tensorrt_output_shape() == (2, 32)
    on_cpu = Converted(cases.noise(), precision, on_cpu=True)
    assert np.isfinite(run(on_cpu.path, on_cpu.batches[0])).all()


@pytest.mark.parametrize(
    "norm",
    [
        [
            node("ReduceMean", ["a"], ["m"], axes=[1]),
            node("Sub", ["a", "m"], ["d"]),
            node("Mul", ["d", "d"], ["s"]),
            node("ReduceMean", ["s"], ["var"], axes=[1]),
            node("Sqrt", ["var"], ["r"]),
            node("Reciprocal", ["r"], ["i"]),
            node("Mul", ["i", "d"], ["b"]),
        ],
        [
            node("ReduceL2", ["a"], ["r"], axes=[1]),
            node("Relu", ["r"], ["floor"]),
            node("Div", ["a", "floor"], ["b"]),
        ],
        [node("LpNormalization", ["a"], ["b"])],
    ],
)
def test_every_spelling_of_a_norm_is_kept_whole(norm):
    assert Converted(chain(*norm), "fp16").kept == {"norm": {each.output[0] for each in norm}}


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize(
    "odd", [node("Gemm", ["a", "u"], ["b"], alpha=0.5), node("Celu", ["a"], ["b"])]
)
def test_what_tensorrt_parses_only_in_fp32_stays_so(odd, precision):
    converted = Converted(chain(odd), precision)
    assert converted.kept == {"operator": {"b"}} and converted.tensorrt_output_shape() == (4, 16)


def test_a_square_that_is_not_summed_is_no_norm():
    assert Converted(chain(node("Mul", ["a", "a"], ["b"])), "fp16").kept == {}


def test_an_epsilon_that_fp16_would_lose_reaches_its_division():
    guarded = chain(
        node("Relu", ["a"], ["r"]),
        node("Add", ["r", "epsilon"], ["safe"]),
        node("Div", ["r", "safe"], ["b"]),
        weights=[const("epsilon", 1e-12)],
    )
    converted = Converted(guarded, "fp16", on_cpu=True)
    assert converted.kept == {"range": {"safe", "b"}} and converted.error() < 2e-3
    assert Converted(guarded, "bf16").kept == {}


def test_an_epsilon_ends_at_the_product_with_its_reciprocal_and_keeps_no_matrix_product():
    guarded = chain(
        node("Relu", ["a"], ["r"]),
        node("Add", ["r", "epsilon"], ["safe"]),
        node("Reciprocal", ["safe"], ["inverse"]),
        node("Mul", ["r", "inverse"], ["b"]),
        weights=[const("epsilon", 1e-12)],
    )
    converted = Converted(guarded, "fp16", on_cpu=True)
    assert converted.kept == {"range": {"safe", "inverse", "b"}} and converted.error() < 2e-3


def test_an_open_bound_of_a_clip_keeps_nothing_after_it():
    bounds = [const("low", 0), const("high", np.finfo("f").max)]
    proto = chain(node("Clip", ["a", "low", "high"], ["b"]), weights=bounds)
    assert Converted(proto, "fp16").kept == {"range": {"b"}}


def test_a_cast_of_the_result_to_integers_does_not_keep_the_network():
    proto = chain(node("Relu", ["a"], ["b"]))
    proto.graph.node.extend([node("Floor", ["y"], ["f"]), node("Cast", ["f"], ["n"], to=T.INT32)])
    proto.graph.output[0].CopyFrom(value("n", T.INT32, [4, 16]))
    assert Converted(proto, "fp16").kept == {"index": {"f", "n"}}


@pytest.mark.parametrize("domain", ["", "com.example"])
def test_a_plugin_gets_fp32_and_the_nodes_after_it_are_converted(domain):
    plugin = node("Mystery", ["a"], ["b"], "odd", domain=domain)
    converted = Converted(chain(plugin, domains=[domain] if domain else []), "bf16")
    assert converted.kept == {"operator": {"odd"}} and converted.node("odd").domain == domain
    assert (converted.type_of(converted.node("odd").input[0]), converted.type_of("v")) == (
        "FLOAT",
        "BFLOAT16",
    )
    assert {entry.domain for entry in converted.model.opset_import} == {"", domain}


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "fp8"])
def test_kept_nodes_pass_fp32_to_each_other_also_through_a_reshape(precision):
    proto = chain(
        node("MatMul", ["a", "shared"], ["big"]),
        node("Transpose", ["big"], ["turned"], "turn"),
        node("Transpose", ["turned"], ["back"], "return"),
        node("MatMul", ["back", "u"], ["b"], "layer[0]"),
        weights=[normal("shared", 16, 16, seed=2)],
    )
    converted = Converted(proto, precision, keep_fp32=["big", "layer[0]"])
    assert converted.kept == {"requested": {"big", "layer[0]"}, "between": {"turn", "return"}}
    inputs = [list(converted.node(name).input) for name in ("turn", "return", "layer[0]")]
    assert inputs == [["big"], ["turned"], ["back", "u"]]
    assert {converted.type_of(name) for name in ("shared", "big", "back", "u", "b")} == {"FLOAT"}
    assert converted.record.converted_nodes == 2, "the first and the last"
    assert converted.tensorrt_output_shape() == (4, 16)


@pytest.mark.parametrize(
    ("case", "pattern", "kept"),
    [
        ("mlp", "op:gemm", {"second"}),
        ("mlp", "*s*", {"first", "bias", "second"}),
        ("branch_reads_outside", "choose", {"times_u", "times_v"}),
        ("rms_norm_in_a_function", "call", set(cases.RMS_NORM)),
        ("rms_norm_in_a_function", "root", {"root"}),
    ],
)
def test_a_pattern_reaches_into_subgraphs_and_functions(case, pattern, kept):
    assert Converted(getattr(cases, case)(), "fp16", keep_fp32=[pattern]).kept["requested"] == kept
    with pytest.raises(BadInput, match="matches no node"):
        Converted(getattr(cases, case)(), "fp16", keep_fp32=[pattern + "x"])


def test_a_node_is_kept_with_all_that_a_new_opset_makes_of_it():
    converted = Converted(cases.opset_11(), "bf16", keep_fp32=["soften"])
    assert converted.record.opset == {"from": 11, "to": 13}
    assert [n.op_type for n in converted.model.graph.node][-3:] == ["Flatten", "Softmax", "Reshape"]
    scales = const("scales", [1, 1])
    old = chain(node("Upsample", ["a", "scales"], ["b"], "grow"), weights=[scales], opset=9)
    converted = Converted(old, "bf16", keep_fp32=["op:Upsample"])
    assert converted.kept == {"requested": {"grow"}} and converted.node("grow").output == ["b"]


def test_nodes_out_of_order_and_stale_shapes_do_no_harm():
    proto = cases.mlp()
    proto.graph.node.reverse()
    proto.graph.value_info.append(floats("h", 1, 2, 3))
    assert Converted(proto, "fp16").tensorrt_output_shape() == (16, 32)


STEPS = st.tuples(
    st.sampled_from(["Add", "Max", "MatMul", "Tanh", "Transpose", "Identity", "Softmax"]),
    st.integers(0, 99),
    st.integers(0, 99),
    st.booleans(),
    st.booleans(),
)


@settings(max_examples=25, suppress_health_check=["function_scoped_fixture"])
@given(st.lists(STEPS, min_size=1, max_size=8), st.sampled_from(["fp16", "bf16", "int8", "fp8"]))
def test_any_graph_with_any_nodes_kept_converts_to_a_valid_one(steps, precision):
    tensors, nodes, keep, outputs = ["x", "w"], [], [], []
    for index, (op, left, right, kept, shown) in enumerate(steps):
        inputs = [tensors[at % len(tensors)] for at in (left, right)]
        nodes.append(node(op, inputs[: 1 + (op in ("Add", "Max", "MatMul"))], [f"t{index}"]))
        tensors.append(f"t{index}")
        keep += tensors[-1:] * kept
        outputs += [floats(tensors[-1], 4, 4)] * (shown or index == len(steps) - 1)
    proto = model(nodes, [floats("x", 4, 4)], outputs, [normal("w", 4, 4)])
    converted = Converted(proto, precision, keep_fp32=keep)
    onnx.checker.check_model(converted.model, full_check=True)
    assert list(converted.model.graph.output) == outputs
    assert {converted.type_of(name) for name in keep} <= {"FLOAT"}
    assert Converted(proto, precision, keep_fp32=tensors[2:], on_cpu=True).error() == 0


def test_large_weights_survive_a_raised_opset():
    """They pass through ONNX's version converter as external data."""
    proto = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 11]>
        old (float[2, 512] x) => (float[2, 512] y) { y = MatMul(x, w) }""")
    weight = np.random.default_rng(0).normal(size=(512, 512)).astype("f")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    converted = Converted(proto, "bf16", on_cpu=True)
    assert converted.model.opset_import[0].version > 11 and converted.error() < 0.01
