import os
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from support.conversion_cases import floats, normal, save
from support.converting import run
from support.models import T, const, model, node
from trtq.graph import files
from trtq.graph.tensors import replace_named

TYPES = [T.FLOAT, T.FLOAT16, T.BFLOAT16, T.INT64, T.BOOL, T.FLOAT8E4M3FN, T.INT4, T.UINT8]


def holding(tensor):
    """It has the tensor as an initializer, in a Constant, in a subgraph and in a list."""
    inner = helper.make_graph([], "inner", [], [onnx.ValueInfoProto(name=tensor.name)], [tensor])
    nodes = [
        node("Constant", [], ["c"], value=tensor),
        node("Own", ["c", tensor.name], ["y"], body=inner, tables=[tensor, tensor]),
    ]
    return model(nodes, [], [floats("y", 1)], [tensor])


def tensors_of(path):
    graph = onnx.load(path).graph
    body, tables = graph.node[1].attribute
    found = [*graph.initializer, graph.node[0].attribute[0].t, *body.g.initializer, *tables.tensors]
    return [(t.name, t.data_type, t.dims, numpy_helper.to_array(t).tobytes()) for t in found]


@settings(max_examples=40, suppress_health_check=["function_scoped_fixture"])
@given(
    st.sampled_from(TYPES),
    st.sampled_from([(), (0, 3), (1025,), (3, 2999)]),
    st.sampled_from(["raw", "typed", "external"]),
    st.booleans(),
)
def test_every_tensor_is_saved_as_it_was_loaded(monkeypatch, kind, shape, stored, large):
    values = np.asarray(np.random.default_rng(0).integers(0, 7, shape))
    values = values.astype(helper.tensor_dtype_to_np_dtype(kind))
    tensor = numpy_helper.from_array(values, "w")
    if stored == "typed":
        tensor = helper.make_tensor("w", kind, shape, values.ravel().tolist())
    Path("in.bin").unlink(missing_ok=True)
    external = {"location": "in.bin", "size_threshold": 1, "convert_attribute": True}
    onnx.save(holding(tensor), "in.onnx", save_as_external_data=stored == "external", **external)
    monkeypatch.setattr(files, "_INLINE_LIMIT", 0 if large else 1 << 30)
    files.save(files.load(Path("in.onnx")), Path("out/model.onnx"))
    assert tensors_of("out/model.onnx") == tensors_of("in.onnx")
    if values.size > 1024:
        assert (Path("out/model.onnx").stat().st_size < values.size) is large


@pytest.mark.parametrize("external", [False, True])
def test_weights_stay_in_their_file_until_they_are_wanted(external):
    weight = normal("w", 1024, 1024)
    onnx.save(holding(weight), "in.onnx", save_as_external_data=external, location="in.bin")
    if external:
        os.link("in.bin", "stored.bin")  # As a worker lays it out.
    tracemalloc.start()
    loaded = files.load(Path("in.onnx"))
    values = loaded.graph.initializers["w"].const_value.numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10 and values.tobytes() == weight.raw_data


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices):
    sparse = helper.make_sparse_tensor(const("w", [3, 4]), const("", indices, "q"), [2, 3])
    nodes = [node("Constant", [], ["c"], sparse_value=sparse), node("Add", ["c", "w"], ["y"])]
    proto = model(nodes, [], [floats("y", 2, 3)])
    proto.graph.sparse_initializer.append(sparse)
    files.save(files.load(Path(save(proto))), Path("out.onnx"))
    assert run("out.onnx", {}).tolist() == [[0, 6, 0], [0, 0, 8]]


def test_named_weights_take_the_types_of_the_constants_that_they_replace():
    nodes = [node("Constant", [], ["c"], value=const("", [1])), node("Add", ["c", "w"], ["y"])]
    loaded = files.load(Path(save(model(nodes, [], [floats("y", 1)], [const("w", [2])]))))
    replace_named(loaded, {"c": np.array([10.0]), "w": np.array([20], "e")})
    files.save(loaded, Path("out.onnx"))
    assert run("out.onnx", {}).tolist() == [30]
