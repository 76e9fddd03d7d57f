from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.models import T, const, convnet, light, model, node, value
from support.verification_cases import Graph
from trtq.shared.errors import BadInput
from trtq.shared.formats.onnx.analysis import (
    class_outputs,
    first_difference,
    inputs_with_roles,
    own_precision,
)
from trtq.shared.formats.onnx.outline import read_outline

WHOLE = convnet(0).SerializeToString()
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def outline(data):
    Path("m.onnx").write_bytes(data if isinstance(data, bytes) else data.SerializeToString())
    return read_outline(Path("m.onnx"))


@pytest.mark.parametrize("name", ["densenet121", "inception_v2", "vgg19"])
def test_the_outline_agrees_with_the_onnx_package(name):
    graph, read = onnx.load(light(name)).graph, read_outline(light(name))
    assert [(n.op, n.inputs) for n in read.nodes] == [
        (n.op_type, tuple(n.input)) for n in graph.node
    ]
    assert {k: w.shape for k, w in read.weights.items()} == {
        w.name: tuple(w.dims) for w in graph.initializer
    }
    assert [tensor.shape for tensor in read.inputs] == [(1, 3, 224, 224)]


@reusing_the_folder
@given(
    st.text(min_size=1),
    st.lists(st.integers(0, 2**63 - 1) | st.sampled_from(["n", "é:0", None]), max_size=6),
)
def test_any_name_and_shape_is_read_back(name, shape):
    tensors = [value(name, T.FLOAT16, shape)], [value(name + "'", T.FLOAT16, shape)]
    [tensor] = outline(model([node("Relu", [name], [name + "'"])], *tensors)).inputs
    assert (tensor.name, tensor.dtype, tensor.shape) == (name, "float16", tuple(shape))


@reusing_the_folder
@given(st.integers(1, len(WHOLE) - 1) | st.integers(len(WHOLE) - 8, len(WHOLE) - 1))
def test_a_model_cut_anywhere_is_called_cut_short(length):
    with pytest.raises(BadInput, match="cut short"):
        outline(WHOLE[:length])


@reusing_the_folder
@given(st.integers(0, 900), st.binary(min_size=1, max_size=12))
def test_a_damaged_model_is_read_or_refused_but_never_crashes(position, noise):
    try:
        assert (
            len(
                inputs_with_roles(
                    outline(WHOLE[:position] + noise + WHOLE[position + len(noise) :])
                )
            )
            <= 1
        )
    except BadInput as error:
        assert "m.onnx" in error.message


def test_weights_that_an_old_export_lists_as_inputs_are_not_inputs(cases):
    assert [tensor.name for tensor in read_outline(cases / "weights_as_inputs.onnx").inputs] == [
        "x"
    ]


def test_roles_are_followed_through_casts_and_arithmetic():
    nodes = [
        node("Cast", ["ids"], ["wide"], to=T.INT64),
        node("Gather", ["table", "wide"], ["rows"]),
        node("Mul", ["size", "two"], ["doubled"]),
        node("Expand", ["rows", "doubled"], ["y"]),
        node("Shape", ["other"], ["extents"]),
        node("ConstantOfShape", ["extents"], ["z"]),
    ]
    inputs = [value(name, T.INT32, [3]) for name in ("ids", "size", "other")]
    weights = [const("table", np.ones((7, 4))), const("two", 2, "i")]
    roles = inputs_with_roles(outline(model(nodes, inputs, [value("y", T.FLOAT, None)], weights)))
    assert [(t.index_limit, t.holds_shape) for t in roles] == [
        (7, False),
        (None, True),
        (None, False),
    ]


def test_external_weights_are_found_inside_subgraphs():
    weight = const("w", [1.0])
    onnx.external_data_helper.set_external_data(weight, "deep/w.bin", offset=8, length=4)
    branch = onnx.helper.make_graph(
        [node("Constant", [], ["w"], value=weight)], "b", [], [value("w", T.FLOAT, [1])]
    )
    choice = node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    proto = model([choice], [value("c", T.BOOL, [])], [value("y", T.FLOAT, [1])])
    assert outline(proto).external == {"deep/w.bin": 12}


@pytest.mark.parametrize(
    ("to", "precision"),
    [(T.FLOAT, "fp32"), (T.FLOAT16, "fp16"), (T.BFLOAT16, "bf16"), (T.FLOAT8E4M3FN, "fp8")],
)
def test_a_models_own_precision_is_its_coarsest_type(to, precision):
    nodes = [node("Cast", ["x"], ["low"], to=to), node("Cast", ["low"], ["y"], to=T.FLOAT)]
    proto = model(nodes, [value("x", T.FLOAT, [1])], [value("y", T.FLOAT, [1])])
    assert own_precision(outline(proto)) == precision


def test_only_the_values_of_weights_may_differ_for_a_refit():
    original, padded, wider = outline(convnet(0)), convnet(0), convnet(0)
    padded.graph.node[3].attribute[0].ints[0] = 2
    wider.graph.initializer[-1].CopyFrom(const("head", np.ones((16, 11))))
    assert first_difference(original, outline(convnet(1))) is None
    assert first_difference(original, outline(padded)) == "node 3, Conv 'conv1', has another 'pads'"
    assert "'head' was float32 16x10 and is now float32 16x11" in first_difference(
        original, outline(wider)
    )


def roles_of(build, **inputs):
    g = Graph(0, x=[2, 8])
    g.inputs += [value(name, *about) for name, about in inputs.items()]
    build(g)
    return outline(g.model(y=(T.FLOAT, None)))


@pytest.mark.parametrize(
    ("about", "build", "sets_work"),
    [
        ((T.INT64, ["batch"]), lambda g: g.Less("x", g.Unsqueeze("n", g.ints(1)), out="y"), True),
        ((T.INT32, [2]), lambda g: g.LSTM("x", "x", "x", "", "n", out="y"), True),
        ((T.FLOAT, [4]), lambda g: g.Resize("x", "", "n", out="y"), True),
        ((T.INT64, [1]), lambda g: g.Sin(g.Mul("x", g.Cast("n", to=T.FLOAT)), out="y"), False),
        ((T.INT64, [2, 8]), lambda g: g.Greater("n", g.ints(0), out="y"), False),
    ],
    ids=["lengths", "sequence_lens", "scales", "a time step", "tokens"],
)
def test_an_input_sets_the_work_where_it_is_a_length_or_a_size(about, build, sets_work):
    assert inputs_with_roles(roles_of(build, n=about))[1].sets_work == sets_work


@pytest.mark.parametrize(
    ("ending", "scores"),
    [
        (lambda g, h: g.Add(h, g.weight(8), out="y"), True),
        (lambda g, h: g.Softmax(g.Tanh(h), out="y"), True),
        (lambda g, h: g.LayerNormalization(h, g.weight(8), out="y"), False),
        (lambda g, h: g.Add(h, g.Relu("x"), out="y"), False),
    ],
    ids=["a head", "a softmax", "a norm", "a residual sum"],
)
def test_only_an_output_that_ends_as_a_classifiers_can_be_class_scores(ending, scores):
    found = roles_of(lambda g: ending(g, g.MatMul("x", g.weight(8, 8))))
    assert class_outputs(found) == ("y",) * scores
