from pathlib import Path

import numpy as np
import onnx
import pytest

from support import conversion_cases as cases
from support.conversion_cases import batches_for, save
from support.converting import run
from support.serving import shared_server
from trtq.client import BadInput

QUICK = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "layer_times": False}


def with_external_weights():
    Path("in").mkdir()
    onnx.save(
        cases.mlp(), "in/model.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    return "in/model.onnx"


def assert_whole(path):
    [feed] = batches_for(cases.mlp(), 1)
    assert np.array_equal(run(path, feed), run("in/model.onnx", feed))
    assert sorted(Path().glob("out*")) == [Path(path), Path(f"{path}.data")]


def test_of_an_engine_it_is_the_converted_graph(client, trtq):
    built = client.build(save(cases.mlp()), precision="fp16")
    trtq("download", built.id, "--part", "onnx", "-o", "out.onnx")
    graph = onnx.load("out.onnx").graph
    assert [node.op_type for node in graph.node] == [
        "Cast",
        "MatMul",
        "Add",
        "Relu",
        "Gemm",
        "Cast",
    ]
    assert {weight.data_type for weight in graph.initializer} == {onnx.TensorProto.FLOAT16}


def test_external_weights_go_to_a_new_file_named_after_the_output(client):
    id = client.check(with_external_weights()).id
    Path("mine.onnx.data").write_text("mine")
    with pytest.raises(BadInput, match=r"'mine\.onnx\.data' is in the way"):
        client.download(id, "mine.onnx", part="onnx")
    with pytest.raises(BadInput, match="weights in a second file"):
        client.download(id, "-", part="onnx")
    assert [path.read_text() for path in Path().glob("mine*")] == ["mine"]
    client.download(id, "out.onnx", part="onnx")
    assert_whole("out.onnx")


@pytest.mark.slow
def test_a_server_sends_the_graph_with_its_weights(pytestconfig):
    with shared_server(pytestconfig).client("submit") as client:
        id = client.submit(with_external_weights(), **QUICK).id
        client.download(id, "out.onnx", part="onnx")
        with pytest.raises(BadInput, match="weights in a second file"):
            client.download(id, "-", part="onnx")
    assert_whole("out.onnx")
