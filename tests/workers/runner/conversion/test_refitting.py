"""The graph that a refit hands to TensorRT. The refit itself needs a GPU: see tests/gpu."""

import json
import shutil

import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from support import conversion_cases as cases
from support.models import const
from support.tasks import task
from trtq.shared.errors import BadInput
from trtq.shared.model.conversion import CONVERSION, PARENT_CONVERSION, PARENT_GRAPH, Conversion
from trtq.shared.model.protocol import CONVERTED
from trtq.workers.runner.conversion.action import convert
from trtq.workers.runner.conversion.refitting import convert_for_refit


def prepare_refit(old, new, precision, **changes):
    """Lays out a refit's folder as the worker does."""
    build, path = task("build", old, precision)
    convert(build, path)
    refit, path = task("refit", new, precision)
    (refit.folder / PARENT_GRAPH).parent.mkdir()
    shutil.copy(build.folder / CONVERTED, refit.folder / PARENT_GRAPH)
    snapshot = Conversion.model_validate_json((build.folder / CONVERSION).read_bytes()).snapshot()
    (refit.folder / PARENT_CONVERSION).write_text(json.dumps(snapshot | changes))
    return refit, path


def structure(path):
    graph = onnx.load(path).graph
    nodes = [(node.op_type, list(node.input), list(node.output)) for node in graph.node]
    return nodes, {weight.name: weight.data_type for weight in graph.initializer}


def assert_same_graph_with_other_weights(refit):
    old, new = refit.folder / PARENT_GRAPH, refit.folder / CONVERTED
    assert structure(old) == structure(new) and old.read_bytes() != new.read_bytes()


def with_huge_bias(proto):
    proto.graph.initializer[-1].CopyFrom(const("b2", [1e6] * 32))
    return proto


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "fp8"])
def test_new_weights_give_the_engines_graph_though_they_would_keep_other_nodes(precision):
    refit, path = prepare_refit(with_huge_bias(cases.mlp()), cases.mlp(seed=1), precision)
    convert_for_refit(refit, path)
    assert_same_graph_with_other_weights(refit)


def test_a_weight_that_the_engines_type_cannot_hold_is_refused():
    refit, path = prepare_refit(cases.mlp(), with_huge_bias(cases.mlp()), "fp16")
    with pytest.raises(BadInput, match=r"'b2' now reaches 1e\+06, and the engine holds it in fp16"):
        convert_for_refit(refit, path)


def test_an_earlier_revisions_engine_takes_a_refit_if_only_its_casts_stand_elsewhere():
    refit, path = prepare_refit(cases.mlp(), cases.mlp(seed=1), "int8", revision=2)
    parent = onnx.load(refit.folder / PARENT_GRAPH)
    parent.graph.node.sort(key=lambda node: node.input[0] not in ("w1", "w2"))
    onnx.save(parent, refit.folder / PARENT_GRAPH)
    convert_for_refit(refit, path)
    old, new = (structure(refit.folder / name)[0] for name in (PARENT_GRAPH, CONVERTED))
    assert old != new and sorted(old) == sorted(new)


def test_an_engine_of_onnx_runtimes_converter_is_refused_with_the_next_step():
    refit, path = prepare_refit(cases.mlp(), cases.mlp(seed=1), "fp16")
    onnx.save(
        convert_float_to_float16(cases.mlp(), keep_io_types=True), refit.folder / PARENT_GRAPH
    )
    snapshot = {"to": "fp16", "library": "onnxruntime.transformers.float16", "version": "1.22.0"}
    (refit.folder / PARENT_CONVERSION).write_text(json.dumps(snapshot | {"revision": 1}))
    with pytest.raises(BadInput, match="Another version of trtq converted that") as refused:
        convert_for_refit(refit, path)
    assert refused.value.hint.startswith("trtq build MODEL --refittable")


def test_a_conversion_that_comes_out_differently_is_refused():
    cube = cases.rms_norm()
    cube.graph.node[1].attribute[0].f = 3
    refit, path = prepare_refit(cases.rms_norm(), cube, "fp16")
    with pytest.raises(BadInput, match="to fp16, the model is not the graph that the engine"):
        convert_for_refit(refit, path)


@pytest.mark.parametrize("other", [{"version": "1.0.0"}, {"revision": 2}])
def test_without_the_engines_graph_only_the_same_versions_are_trusted(other):
    refit, path = prepare_refit(cases.mlp(), cases.mlp(seed=1), "fp16", **other)
    convert_for_refit(refit, path)
    (refit.folder / PARENT_GRAPH).unlink()
    with pytest.raises(BadInput, match="no longer stored, and another version"):
        convert_for_refit(refit, path)
