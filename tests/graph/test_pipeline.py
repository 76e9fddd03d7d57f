import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import conversion_cases as cases
from support.conversion_cases import floats, normal
from support.converting import Converted, run
from support.models import const, model, node
from trtq.graph import pipeline
from trtq.graph.editing import Editor
from trtq.graph.errors import ConversionFault, InvalidOriginal
from trtq.graph.nodes import nodes_in, op_of, set_constant
from trtq.graph.precision.formats import FP16, FP32
from trtq.graph.tensors import computed


def relu_as_max(draft):
    """A pass as one is written."""
    editor = Editor(draft.model)
    found = [each for each in nodes_in(draft.model.graph) if op_of(each) == "Relu"]
    for relu in found:
        zero = editor.node("Sub", [*relu.inputs, *relu.inputs], graph=relu.graph)
        result = editor.succeed(relu.outputs[0], "unused")
        editor.node("Max", [*relu.inputs, zero], result, graph=relu.graph)
        relu.graph.remove(relu, safe=True)
    return found


@pytest.fixture
def first_pass(monkeypatch):
    return lambda run: monkeypatch.setattr(pipeline, "PASSES", [run, *pipeline.PASSES])


def test_the_record_names_the_users_nodes_that_each_pass_changed():
    assert Converted(cases.opset_11(), "bf16", keep_fp32=["project"]).record.passes == {
        "raise_opset": ("deepen", "soften"),
        "narrow": ("deepen", "soften"),
    }
    assert Converted(cases.rms_norm_in_a_function(), "int8").record.passes == {
        "inline": ("call",),
        "raise_opset": ("mean",),
        "quantize": ("up", "down"),
    }


def test_a_new_pass_is_one_function_in_the_list_and_needs_no_precision(first_pass):
    first_pass(relu_as_max)
    converted = Converted(cases.mlp(), "fp32")
    assert [n.op_type for n in converted.model.graph.node] == [
        "MatMul",
        "Add",
        "Sub",
        "Max",
        "Gemm",
    ]
    assert converted.record.passes == {"relu_as_max": ("relu",)} and converted.error() == 0


def test_the_nodes_that_a_pass_made_stand_for_the_one_that_they_replace(first_pass):
    first_pass(relu_as_max)
    converted = Converted(cases.mlp(), "fp16", keep_fp32=["relu"])
    assert converted.kept == {"requested": {"relu"}} and converted.record.converted_nodes == 3
    assert converted.type_of("active") == "FLOAT"


def test_a_new_name_never_takes_that_of_a_users_tensor():
    nodes = [node("MatMul", ["x", "w"], ["x_fp16"], "first"), node("Neg", ["x_fp16"], ["y"])]
    proto = model(nodes, [floats("x", 4, 8)], [floats("y", 4, 8)], [normal("w", 8, 8)])
    first = Converted(proto, "fp16").node("first")
    assert (first.input[0], first.output[0]) == ("x_fp16_2", "x_fp16")


def test_a_pass_that_changes_an_outputs_shape_is_caught(first_pass):
    def round_the_scales(draft):
        [constant] = [each for each in draft.model.graph if each.op_type == "Constant"]
        scales = constant.attributes["value"].value
        set_constant(
            constant.outputs[0], computed(scales, lambda a: FP32.cast(FP16.cast(a)), FP32.code)
        )
        return [constant]

    first_pass(round_the_scales)
    with pytest.raises(ConversionFault, match="'y' changed from 1x4x32x32 to 1x4x31x31"):
        Converted(cases.resize_by_a_constant(), "fp32")


def test_a_pass_that_writes_an_invalid_model_is_caught(monkeypatch):
    monkeypatch.setattr(pipeline, "PASSES", [pipeline.narrow])
    with pytest.raises(ConversionFault, match="the result is not valid ONNX"):
        Converted(cases.opset_11(), "bf16", on_cpu=True)


@pytest.mark.parametrize(
    ("nodes", "fault"),
    [
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], "'y' is redeclared"),
        ([node("Add", ["x", "a"], ["y"]), node("Abs", ["y"], ["a"])], "cycle"),
    ],
)
def test_a_malformed_graph_is_the_models_fault(nodes, fault):
    with pytest.raises(InvalidOriginal, match=fault):
        Converted(model(nodes, [floats("x", 2)], [floats("y", 2)]), "fp16")


def test_a_subgraph_may_return_an_outer_tensor_as_it_is():
    def branch(name):
        return onnx.helper.make_graph([], name, [], [floats(name, 2)])

    choice = node("If", ["yes"], ["y"], then_branch=branch("a"), else_branch=branch("x"))
    weights = [const("yes", True, "?")]
    proto = model([node("Neg", ["x"], ["a"]), choice], [floats("x", 2)], [floats("y", 2)], weights)
    converted = Converted(proto, "fp16")
    assert run(converted.path, {"x": np.array([1, 2], "f")}).tolist() == [-1, -2]


def test_a_conversion_to_16_bits_imports_neither_sympy_nor_onnx_runtime():
    script = f"""
import sys
from pathlib import Path
import trtq.workers.runner.dispatch
assert "onnx" not in sys.modules and "trtq.graph" not in sys.modules
from trtq.workers.runner.conversion.action import Recipe, run_passes
run_passes(Path({cases.save(cases.opset_11())!r}), Path("out/model.onnx"), Recipe("bf16"))
assert not sys.modules.keys() & {{"sympy", "onnxruntime"}}
import onnx_ir
print((onnx_ir.SymbolicDim("max(n, 4)") + 1).evaluate({{"n": 6}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7\n"
