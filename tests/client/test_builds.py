"""Real TensorRT-RTX builds, in the foreground."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.models import write_batches
from trtq.client import BadInput, Exit
from trtq.storage.tables import WrongEngineRow

EXAMPLES = Path(__file__).parents[2] / "examples"


def built(run):
    assert run.jobs[0].status == "succeeded", run.jobs[0].error
    return run.jobs[0]


def test_an_identical_request_reuses_its_engine_and_says_so(client, cases):
    first, second = (built(client.build(cases / "convnet.onnx")) for _ in range(2))
    assert (first.engine.reused, second.engine.reused) == (False, True)
    assert second.engine.id == first.engine.id and "Reused engine" in second.notes[0]
    assert second.snapshots == first.snapshots
    for change in ({"reuse": False}, {"dim": "batch=2"}, {"tf32": False}):
        assert not built(client.build(cases / "convnet.onnx", **change)).engine.reused


def test_rounds_build_their_own_engines(client, cases):
    run = client.build(cases / "linear.onnx", rounds=2)
    assert [job.round for job in run.jobs] == [1, 2]
    assert len({job.engine.id for job in run.jobs}) == 2
    with pytest.raises(BadInput, match="2 engines"):
        client.engine(run.id)


def test_options_are_read_back_from_tensorrt_into_the_snapshot(client, cases):
    options = {
        "optimization_level": 1,
        "avg_timing_iterations": 4,
        "max_tactics": 3,
        "max_aux_streams": 0,
        "tiling_level": "fast",
        "tiling_l2_limit": "1MiB",
        "profiling_verbosity": "layer_names_only",
        "tactic_sources": "-JIT_CONVOLUTIONS",
        "memory_pools": "workspace:2048MiB,tacticSharedMem:0.5",
        "preview_features": "+aliasedPluginIO1003",
        "compute_capabilities": "86,sm89",
        "tf32": False,
        "strict_nans": True,
        "sparse_weights": True,
        "profiles": ["batch=1:2:4", "batch=8"],
    }
    snapshots = built(client.build(cases / "convnet.onnx", **options)).snapshots
    expected = {
        "flags": ["SPARSE_WEIGHTS", "STRICT_NANS"],
        "optimization_level": 1,
        "avg_timing_iterations": 4,
        "max_tactics": 3,
        "max_aux_streams": 0,
        "tiling_level": "FAST",
        "tiling_l2_limit": 2**20,
        "profiling_verbosity": "LAYER_NAMES_ONLY",
        "tactic_sources": ["EDGE_MASK_CONVOLUTIONS"],
        "compute_capabilities": ["SM86", "SM89"],
        "optimization_profiles": 2,
    }
    read = snapshots["builder"]["read_back"]
    assert {name: read[name] for name in expected} == expected
    assert read["memory_pools"]["WORKSPACE"] == 2**31
    assert read["memory_pools"]["TACTIC_SHARED_MEMORY"] == 2**19
    assert "ALIASED_PLUGIN_IO_10_03" in read["preview_features"]
    assert snapshots["builder"]["requested"].keys() == options.keys() - {"profiles"}
    assert snapshots["version"] == 1 and snapshots["parser"]["model_file"] == "convnet.onnx"


def test_tensors_can_be_marked_named_and_laid_out(client, cases):
    edits = {
        "mark_outputs": ["r0"],
        "input_formats": "fp32:hwc",
        "unmark_outputs": ["logits"],
        "dimension_names": "image:photos",
        "dim": "photos=1:2:4",
    }
    proto = onnx.load(cases / "convnet.onnx")
    proto.graph.input[0].type.tensor_type.shape.dim[0].Clear()
    onnx.save(proto, "unnamed.onnx")
    run = client.build("unnamed.onnx", **edits)
    network = built(run).snapshots["network"]
    assert network["inputs"] == [
        {
            "name": "image",
            "dtype": "float32",
            "shape": [-1, 3, 32, 32],
            "dimension_names": ["photos", None, None, None],
            "formats": ["HWC"],
            "location": None,
            "is_shape_tensor": False,
            "is_execution_tensor": True,
        }
    ]
    assert [output["name"] for output in network["outputs"]] == ["r0"]
    assert "CONVOLUTION conv0 [ONNX Layer: conv0]" in client.network_text(run.id)


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"hardware_compatibility": "ampere+"}, "--hardware-compatibility is refused"),
        ({"timing_cache_file": "cache"}, "--timing-cache-file is refused"),
        ({"memory_pools": "dlaSRAM:1"}, "--memory-pools is refused .* DLA"),
        ({"tactic_sources": "+MAGIC"}, "--tactic-sources is refused .* has no 'MAGIC'"),
        ({"input_formats": "fp16:chw"}, "--input-formats is refused .* is float32 in the model"),
        ({"mark_debug": ["yy"]}, "--mark-debug names 'yy'"),
    ],
)
def test_what_the_toolchain_lacks_or_rejects_is_refused_by_name(client, cases, options, refusal):
    run = client.build(cases / "linear.onnx", **options)
    assert run.exit_code == Exit.BAD_INPUT and run.engine is None
    assert re.search(refusal, run.jobs[0].error.message)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("odd_names", {"shapes": "input:0:4x8,'onnx::Add_1':4x8,a/b:4x8"}),
        ("shape_input", {"shapes": "target:4x6"}),
    ],
)
def test_awkward_inputs_build_with_the_given_shapes(client, cases, name, options):
    [profile] = built(client.build(cases / f"{name}.onnx", **options)).snapshots["builder"][
        "profiles"
    ]
    assert {tuple(bounds["opt"]) for bounds in profile.values()} <= {(4, 8), (4, 6)} and profile


@pytest.mark.parametrize(
    ("name", "words"),
    [("unsupported_op", "node 'the_odd_one' (Mystery)"), ("nonzero", "node 'find'")],
)
def test_a_model_that_cannot_be_built_fails_once_and_names_the_node(client, cases, name, words):
    run = client.build(cases / f"{name}.onnx")
    assert (run.exit_code, run.jobs[0].attempts) == (Exit.FAILED, 1)
    assert words in run.jobs[0].error.message


def test_fp16_is_a_recorded_conversion_whose_result_passes_through(client, cases):
    run = client.submit(cases / "convnet.onnx", precision="fp16", optimization_level=2)
    assert built(run).snapshots["conversion"]["to"] == "fp16"
    repro = client.repro(run.id, output="bug.zip")
    assert (
        "--onnx=converted/model.onnx" in repro.command
        and "--builderOptimizationLevel=2" in repro.command
    )
    with zipfile.ZipFile("bug.zip") as bundle:
        assert bundle.read("model/model.onnx") == (cases / "convnet.onnx").read_bytes()
        assert len(bundle.read("inputs/0.bin")) == 4 * 3 * 32 * 32
        assert json.loads(bundle.read("snapshots.json")) == run.jobs[0].snapshots
        assert b"Building" in bundle.read("log.txt")
        half = bundle.extract("converted/model.onnx")
    assert {w.data_type for w in onnx.load(half).graph.initializer} == {onnx.TensorProto.FLOAT16}
    again = client.build(half, precision="int8")
    assert built(again).precision == "fp16" and "conversion" not in again.jobs[0].snapshots
    assert "already computes in fp16" in again.notes[0]


def test_int8_needs_calibration_data_that_fits(client, cases, tmp_path):
    with pytest.raises(BadInput, match="--calibration-data"):
        client.build(cases / "convnet.onnx", precision="int8")
    np.savez(write_batches(tmp_path / "data") / "odd.npz", image=np.ones((1, 3, 8, 8)))
    with pytest.raises(BadInput, match=r"odd\.npz' gives float64 1x3x8x8"):
        client.build(cases / "convnet.onnx", precision="int8", calibration_data="data")


@pytest.mark.slow
@pytest.mark.network
def test_int8_convolutions_build_where_the_toolchain_has_them(client, cases, tmp_path):
    client.add_toolchain("tensorrt-rtx==1.7.1.116")
    options = {"precision": "int8", "calibration_data": write_batches(tmp_path / "data")}
    old, new = client.build(cases / "convnet.onnx", each="toolchain", **options).jobs
    assert old.engine and "cannot build them in 8 bits: 'conv0'" in " ".join(old.notes)
    assert "QUANTIZE" in {layer["type"] for layer in new.snapshots["network"]["layers"]}


def test_the_attention_example_builds(client):
    job = built(client.build(f"{EXAMPLES / 'attention.py'}:build", dim="batch=1:4:8"))
    assert any("ATTENTION" in layer["type"] for layer in job.snapshots["network"]["layers"])
    assert job.snapshots["builder"]["profiles"][0]["tokens"]["max"] == [8, 128, 256]


def test_a_mistake_in_a_python_network_is_reported_with_its_line(client):
    Path("net.py").write_text("import tensorrt\n\ndef make(network):\n    tensorrt.nothing\n")
    assert "AttributeError at line 4" in client.build("net.py:make").jobs[0].error.message


def test_a_plugin_library_travels_and_is_loaded(client, cases):
    source = (
        'int puts(const char*); __attribute__((constructor)) void hello() { puts("plugin here"); }'
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libp.so"], input=source, text=True, check=True
    )
    run = client.build(cases / "linear.onnx", plugins=["libp.so"])
    assert "plugin here" in [line.text for line in client.logs(built(run).id)]


def test_a_refit_is_refused_before_any_gpu_is_spent_on_it(client, cases):
    with pytest.raises(BadInput, match="a build with --refittable needs a GPU"):
        client.build(cases / "convnet.onnx", refittable=True)
    plain = client.build(cases / "convnet.onnx")
    with pytest.raises(BadInput, match="not refittable"):
        client.refit(plain.id, cases / "convnet_retrained.onnx")
    engine = client.build(cases / "convnet.onnx", refit_individual=True).engine.id
    np.savez("typo.npz", haed=np.ones((16, 10)))
    np.savez("turned.npz", head=np.ones((10, 16)))
    for source, problem in (
        (
            cases / "convnet_deeper.onnx",
            "node 9 was GlobalAveragePool 'pool' and is now Conv 'conv3'",
        ),
        ("typo.npz", "no weights 'haed'"),
        ("turned.npz", "16x10 in the model"),
        (cases / "convnet_retrained.onnx", "a GPU"),
    ):
        with pytest.raises(BadInput, match=problem):
            client.refit(engine, source)
    with pytest.raises(BadInput, match="--precision cannot change a built engine"):
        client.bench(engine, precision="fp16")


def test_a_reused_engine_stays_wrong_and_other_limits_get_a_new_one(client, cases):
    first = client.build(model := cases / "linear.onnx")
    with client.context.store.database.write() as session:
        # Only a GPU could find it wrong.
        session.add(WrongEngineRow(engine_id=first.engine.id, job_id=first.jobs[0].id))
    again = client.build(model, name="prod", save_engine="model.plan")
    assert (again.engine.id, again.exit_code, again.naming.moved) == (first.engine.id, 1, False)
    assert not Path("model.plan").exists()
    strict = client.build(model, rtol=1e-9).jobs[0]
    assert strict.found_wrong_by is None
    with client.context.store.database.write() as session:
        session.add(WrongEngineRow(engine_id=strict.engine_id, job_id=strict.id))
    assert client.build(model).jobs[0].found_wrong_by is None
