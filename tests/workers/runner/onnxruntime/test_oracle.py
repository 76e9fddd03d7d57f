"""The reference's knowledge of near ties, chance and narrow types, on real ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support import verification_cases as hard
from support.models import T, node
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import generate
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.verification.accuracy import compare_outputs
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.tolerance import Tolerance
from trtq.workers.runner.onnxruntime.loading import LoadedModel
from trtq.workers.runner.onnxruntime.oracle import Oracle
from trtq.workers.runner.onnxruntime.widening import widen

CHOOSERS = [
    hard.class_map, hard.painted_map, hard.binary_mask, hard.rounded_image, hard.ranking,
    hard.two_best_classes, hard.top_boxes, hard.suppressed_boxes, hard.confident_boxes,
    hard.refined_queries, hard.code_book, hard.choice_in_branch,
]  # fmt: skip


class Case:
    def __init__(self, proto, folder, precision="fp16", feed=None, seed=0):
        onnx.save(proto, path := folder / "case.onnx")
        inputs = read_outline(path).inputs
        self.feed = feed or {t.name: generate(t, t.fixed_shape, seed) for t in inputs}
        stored = Oracle(path, Tolerance.of(precision)).expect(self.feed).to_arrays()
        self.expected, self.precision, self.folder = Expected.from_arrays(stored), precision, folder

    def run(self, proto, noise=0.0):
        """Noise on the inputs stands for an engine's rounding."""
        onnx.save(proto, path := self.folder / "engine.onnx")
        rng = np.random.default_rng(1)
        feed = {n: (a * rng.normal(1, noise, a.shape)).astype("f") for n, a in self.feed.items()}
        return LoadedModel(path, intra_op_num_threads=1).run(feed)

    def judge(self, outputs):
        return compare_outputs(outputs, self.expected, self.precision)


@pytest.mark.parametrize("make", CHOOSERS)
def test_near_ties_pass_and_other_weights_fail(make, tmp_path):
    case = Case(make(), tmp_path)
    rounded = case.run(make(), noise=5e-3)
    assert compare_outputs(rounded, case.expected.outputs, "fp16").passed is False, "it has no tie"
    assert (accuracy := case.judge(rounded)).passed is True, accuracy.reason
    assert case.judge(case.run(make(1))).passed is False


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "noise"), [("tf32", 1e-3), ("fp16", 5e-3)])
@pytest.mark.parametrize("make", CHOOSERS)
def test_near_ties_are_never_called_wrong_on_many_inputs(make, precision, noise, tmp_path):
    for seed in range(20):
        case = Case(make(), tmp_path, precision, seed=seed)
        assert (accuracy := case.judge(case.run(make(), noise))).passed is not False, (
            accuracy.reason
        )
        assert case.judge(case.run(make(1))).passed is False


def test_one_pixel_may_take_a_class_that_nearly_ties_and_no_other(tmp_path):
    g = hard.Graph(0, x=[2, 4])
    g.ArgMax(g.Identity("x"), axis=1, keepdims=0, out="y")
    scores = np.array([[1, 0.995, 0.99, 0.9], [-1, 1, 0, 0]], "f")
    case = Case(g.model(y=(T.INT64, [2])), tmp_path, "tf32", {"x": scores})
    passed = [case.judge({"y": np.array([first, 1])}).passed for first in range(4)]
    assert passed == [True, True, True, False]
    assert case.judge({"y": np.array([0, 2])}).passed is False


@pytest.mark.parametrize(
    "spoil",
    [
        lambda at: at[:, ::-1],
        lambda at: at + 1,
        lambda at: at[:, [0, *range(499)]],
        lambda at: at[:, [*range(200), 199, *range(201, 500)]],
        lambda at: at[:, [300, *range(1, 300), 0, *range(301, 500)]],
    ],
    ids=["reversed", "off by one", "shifted", "one taken twice", "a far swap"],
)
def test_a_ranking_that_no_tie_explains_fails(spoil, tmp_path):
    case = Case(hard.ranking(), tmp_path, "tf32")
    outputs = dict(case.expected.outputs)
    accuracy = case.judge(outputs | {"at": spoil(outputs["at"])})
    assert [check.passed for check in accuracy.outputs] == [True, False]
    assert "no near tie at the TopK node 'rank'" in accuracy.reason


def test_a_box_must_move_together_with_its_label(tmp_path):
    case = Case(hard.top_boxes(), tmp_path)
    rounded = case.run(hard.top_boxes(), noise=5e-3)
    for name, unmoved in case.expected.outputs.items():
        assert case.judge(rounded | {name: unmoved}).passed is False


def test_boxes_that_nms_lost_or_did_not_suppress_fail(tmp_path):
    case = Case(hard.suppressed_boxes(), tmp_path, "tf32")
    boxes, labels = (case.expected.outputs[name] for name in ("boxes", "labels"))
    lost = {"boxes": boxes[:, 1:], "labels": labels[1:], "count": np.array([len(labels) - 1])}
    assert case.judge(lost).passed is False
    assert case.judge(case.run(hard.suppressed_boxes(overlap=0.6))).passed is False


def test_where_any_box_would_find_a_match_other_boxes_are_not_verified(tmp_path):
    case = Case(hard.suppressed_boxes(), tmp_path, "int4")
    accuracy = case.judge(case.run(hard.suppressed_boxes(1)))
    assert (accuracy.passed, accuracy.cause) == (None, "ties")


def test_a_choice_among_thousands_of_equal_scores_is_left_open(tmp_path):
    g = hard.Graph(0, x=[1, 5000])
    g.TopK(g.Sigmoid("x"), g.ints(3), out=["best", "y"])
    case = Case(g.model(y=(T.INT64, [1, 3])), tmp_path, feed={"x": np.full((1, 5000), 50, "f")})
    accuracy = case.judge({"y": np.array([[4999, 4998, 4997]])})
    assert (accuracy.passed, accuracy.cause) == (None, "ties")


def test_a_choice_inside_a_function_and_behind_external_weights_is_followed(tmp_path):
    proto = hard.class_map()
    pick = proto.graph.node[-1]
    body = [node("ArgMax", ["scores"], ["classes"], axis=1)]
    opsets = [helper.make_opsetid("", 17)]
    proto.functions.append(
        helper.make_function("own", "Pick", ["scores"], ["classes"], body, opsets)
    )
    pick.CopyFrom(node("Pick", ["scores"], ["y"], domain="own"))
    proto.opset_import.append(helper.make_opsetid("own", 1))
    onnx.external_data_helper.convert_model_to_external_data(proto, location="w", size_threshold=0)
    case = Case(proto, tmp_path)
    accuracy = case.judge(case.run(hard.class_map(), noise=5e-3))
    assert accuracy.passed and accuracy.outputs[0].ties


def test_a_choice_on_exact_values_has_no_ties(tmp_path):
    g = hard.Graph(0, x=[8])
    g.Gather(g.weight(1000, 4), g.Cast("x", to=T.INT64), out="y")
    feed = {"x": np.arange(500, 508, dtype="f")}
    assert not Case(g.model(y=(T.FLOAT, [8, 4])), tmp_path, feed=feed).expected.ties.choices


def test_only_the_values_of_a_random_tensor_are_random_not_its_shape(tmp_path):
    g = hard.Graph(0, x=[4])
    drawn = g.Dropout("x", g.constant(0.5), g.constant(True, "?"), out="y", name="drop")
    g.Reshape(g.Dropout("x", g.constant(0.5), g.constant(False, "?")), g.Shape(drawn), out="z")
    case = Case(g.model(y=(T.FLOAT, [4]), z=(T.FLOAT, [4])), tmp_path)
    assert case.expected.random == {"y": "the Dropout node 'drop'"}
    overflowed = {"y": np.full(4, np.inf, "f"), "z": case.feed["x"]}
    assert case.judge(overflowed).passed is False


def test_bf16_nodes_get_a_reference_in_fp32(tmp_path):
    case = Case(proto := hard.bf16_nodes(), tmp_path, "bf16")
    weight = onnx.numpy_helper.to_array(proto.graph.initializer[0]).astype("f")
    right = np.tanh(case.feed["x"].astype("f") @ weight + 0.5)
    assert case.expected.outputs["y"] == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize("element_type", [T.FLOAT8E4M3FN, T.FLOAT8E5M2, T.INT4])
def test_fp8_and_int4_inputs_outputs_and_nodes_get_a_reference(element_type, tmp_path):
    proto = hard.quantized_io(element_type=element_type, takes_it=True)
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    x = np.random.default_rng(0).integers(-2, 3, (4, 32))
    case = Case(proto, tmp_path, "fp8", {"x": x.astype(dtype)})
    weight = onnx.numpy_helper.to_array(proto.graph.initializer[-1])
    exact = x.T.reshape(4, 32) @ weight
    right = (np.rint(exact).clip(-8, 7) if element_type == T.INT4 else exact).astype(dtype)
    assert np.array_equal(case.expected.outputs["y"], right.astype("f"))
    assert case.judge({"y": right}).passed and not case.judge({"y": right[::-1]}).passed


def test_the_best_values_may_come_sorted_where_the_model_leaves_their_order_open(tmp_path):
    g = hard.Graph(0, x=[1, 400])
    g.TopK("x", g.ints(20), sorted=0, out=["y", "at"])
    case = Case(g.model(y=(T.FLOAT, [1, 20])), tmp_path, "fp32")
    assert case.judge({"y": -np.sort(-case.feed["x"])[:, :20]}).passed is True


def test_a_widened_fp16_model_computes_beyond_that_types_range(tmp_path):
    g = hard.Graph(0)
    g.inputs = [hard.value("x", T.FLOAT16, [2])]
    g.Cast(g.Mul("x", g.constant(1000, "e")), to=T.FLOAT16, out="y")
    onnx.save(widen(g.model(y=(T.FLOAT16, [2]))), path := tmp_path / "wide.onnx")
    assert LoadedModel(path).run({"x": np.array([1, 1000], "e")})["y"].tolist() == [1e3, 1e6]


@pytest.mark.parametrize("ir_version", [3, 8])
def test_widening_reaches_subgraphs_and_weights_that_are_listed_as_inputs(ir_version, tmp_path):
    model = onnx.parser.parse_model(f"""
        <ir_version: {ir_version}, opset_import: ["": 17]>
        main (float16[2] x, float16[1] w, bool c) => (float16[2] y) {{
            y = If (c) <
                then_branch = yes () => (float16[2] a) {{ a = Mul(x, w) }},
                else_branch = no () => (float16[2] b) {{
                    size = Shape(x)
                    b = ConstantOfShape <value = float16[1] {{0}}> (size)
                }}
            >
        }}
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1000], "e"), "w"))
    onnx.save(widen(model), path := tmp_path / "wide.onnx")
    for chosen, right in ((True, [1e3, 1e6]), (False, [0, 0])):
        feed = {"x": np.array([1, 1000], "e"), "c": np.array(chosen)}
        assert LoadedModel(path).run(feed)["y"].tolist() == right


def test_an_ir_version_too_new_for_onnx_runtime_is_named(tmp_path):
    (proto := hard.class_map()).ir_version = 99
    with pytest.raises(JobFailure, match="its IR version is 99, and this ONNX Runtime reads up to"):
        Case(proto, tmp_path)
