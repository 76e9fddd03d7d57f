"""trtexec's command line, read and written.

The commands that are expected here were accepted by the option parsers of trtexec 10.16 and 11.1.
"""

import shlex
import zipfile

import click
import pytest

from trtq.cli.commands.compare import compare
from trtq.cli.commands.start import bench, submit
from trtq.cli.commands.sweep import sweep
from trtq.cli.flags import given_options
from trtq.cli.render.snapshots import layer_information
from trtq.shared.errors import BadInput
from trtq.shared.formats.trtexec_command import arguments_for
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options

MODEL = Model(
    name="m.onnx",
    files={},
    entry="m.onnx",
    inputs=(
        Tensor(name="image", dtype="float32", shape=(1, 8, 4, 4)),
        Tensor(name="ids", dtype="int64", shape=(1, 8)),
    ),
    outputs=(Tensor(name="y", dtype="float16", shape=(1, 8, 4, 4)),),
)


def parsed(line, command=submit):
    return command.make_context(command.name, shlex.split(line)).params


def read(line):
    return Options.of(given_options(parsed(f"m.onnx {line}")))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--workspace=4096", {"memory_pools": {"workspace": "4GiB"}}),
        ("--workspace 16 --memPoolSize=dlaSRAM:1", {"memory_pools": "workspace:16,dlaSRAM:1"}),
        ("--percentile=99.9,50", {"percentiles": [99.9, 50]}),
        ("--device=1 --on pool=a", {"on": {"gpu": "cuda:1", "pool": "a"}}),
        ("--profilingVerbosity=default", {"profiling_verbosity": "layer_names_only"}),
        ("--weightless", {"strip_weights": True}),
        ("'--setBuildRoute=-a=on -b:c=2'", {"build_route": "-a=on -b:c=2"}),
        ("--tacticSources=-CUBLAS,+CUDNN", {"tactic_sources": {"CUBLAS": False, "CUDNN": True}}),
        (
            "--preview=+runtimeActivationResize,-aliasedPluginIO1003,+fasterDynamicShapes0805",
            {"preview_features": {"runtimeActivationResize": True, "aliasedPluginIO1003": False}},
        ),
        ("--fp16 --int8", {"precision": "int8"}),
        (
            "--fp16 --precisionConstraints=obey --layerPrecisions=*:fp16,/norm/Pow:fp32,\"'a:0'\":fp32"
            " --layerOutputTypes=head:fp32",
            {"precision": "fp16", "keep_fp32": ["/norm/Pow", "a:0", "head"]},
        ),
        ("--layerPrecisions=*:fp32 --precisionConstraints=prefer", {}),
        ("--precisionConstraints=obey", {"obey_precision_constraints": True}),
        ("--label --avgRuns", {"label": "--avgRuns"}),
    ],
)
def test_a_flag_of_trtexec_means_an_option_of_ours(theirs, ours):
    assert read(theirs) == Options.of(ours)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--minShapes=x:1 --maxShapes=x:8", "--min-shapes=x:1 --opt-shapes=x:8 --max-shapes=x:8"),
        ("--minShapes=x:1 --optShapes=x:4", "--min-shapes=x:1 --opt-shapes=x:4 --max-shapes=x:4"),
        ("--optShapes=x:4 --maxShapes=x:8", "--min-shapes=x:4 --opt-shapes=x:4 --max-shapes=x:8"),
        ("--maxShapes=x:8", "--min-shapes=x:8 --opt-shapes=x:8 --max-shapes=x:8"),
        ("--minShapes=x:1", "--min-shapes=x:1 --opt-shapes=x:1 --max-shapes=x:1"),
        (
            "--profile=0 --minShapes=x:1 --maxShapes=x:8",
            "--profile=0 --minShapes=x:1 --optShapes=x:8 --maxShapes=x:8",
        ),
    ],
)
def test_a_range_is_completed_as_trtexec_does_it(theirs, ours, capsys):
    assert read(theirs) == read(ours)
    assert "as trtexec does" in capsys.readouterr().err


@pytest.mark.parametrize("tuned", ["--shapes=x:4", "--opt-shapes=x:4"])
def test_a_range_that_is_whole_is_left_as_it_is(tuned):
    ours = read(f"--min-shapes=x:1 --max-shapes=x:8 {tuned}")
    assert read(f"--minShapes=x:1 --maxShapes=x:8 {tuned}") == ours


def test_a_pasted_line_may_name_either_program_and_has_all_its_unknown_flags_named():
    assert parsed("bin/tensorrt_rtx --onnx=m.onnx")["model"] == "m.onnx"
    with pytest.raises(BadInput, match="--fp32, --output"):
        parsed("trtexec --onnx=m.onnx --fp32 --output=y")


def test_a_line_that_loads_an_engine_is_for_bench():
    line = "trtexec --onnx=m.onnx --loadEngine=m.plan"
    with pytest.raises(BadInput) as refusal:
        parsed(line)
    assert "trtq bench" in refusal.value.hint
    given = parsed(line, bench)
    assert (given["engine"], given["model"]) == ("m.plan", "m.onnx")


def test_options_that_do_not_apply_are_all_named_at_once(client, cases):
    options = {"memory_pools": "workspace:1G", "optimization_level": 5, "tf32": False}
    with pytest.raises(BadInput) as refusal:
        client.submit(cases / "linear.onnx", runtime="onnxruntime", **options)
    for flag in ("--memory-pools", "--optimization-level", "--no-tf32"):
        assert flag in refusal.value.message
    for flag in ("--memPoolSize", "--builderOptimizationLevel"):
        assert flag in refusal.value.hint


def test_each_harmless_flag_is_passed_over_with_a_note(capsys):
    harmless = "--explicitBatch --avgRuns=100 --device=0 --idleTime=0 --noSpinWait --dumpOutput"
    given = parsed(f"/usr/src/tensorrt/bin/trtexec --onnx=m.onnx {harmless} --buildOnly")
    assert (given["model"], given["skip_inference"], given_options(given)) == ("m.onnx", True, {})
    notes = capsys.readouterr().err.splitlines()
    for flag, note in zip(harmless.split(), notes, strict=True):
        assert note.startswith(f"Passed over {flag.partition('=')[0]}")
    assert "any GPU may take the job; --on gpu=cuda:0" in notes[2]


def test_all_that_remain_are_named_in_one_message():
    with pytest.raises(BadInput) as refusal:
        read(
            "--best --fp16 --idleTime=5 --calib=c.cache --layerPrecisions=a:int8 --exposeDMA --oops"
        )
    for flag in ("--best", "--idleTime", "--calib", "--layerPrecisions", "--exposeDMA", "--oops"):
        assert flag in refusal.value.message and flag in refusal.value.hint
    assert "--calibration-data" in refusal.value.hint


def test_two_precisions_are_named_with_the_other_flags_that_remain():
    with pytest.raises(BadInput, match="--bf16 with --fp16, --calib"):
        read("--fp16 --bf16 --calib=c.cache")


def test_a_flag_of_the_command_itself_is_left_alone():
    assert parsed("m.onnx --batch=1,2 --dumpLayerInfo", sweep)["batches"] == ([1, 2],)
    with pytest.raises(click.NoSuchOption, match="--precison"):
        parsed("m.onnx --precison fp16")
    with pytest.raises(BadInput, match="--layerPrecisions with such types"):
        read("--fp16 --layerPrecisions=*:fp32,head:fp16")


def test_only_a_command_that_takes_several_precisions_gets_them_and_in_their_order():
    with pytest.raises(BadInput, match="more than once"):
        read("--fp16 --precision bf16")
    for second in ("--precision=fp16", "--fp16"):
        given = parsed(f"--model m.onnx --precision=fp32 {second}", compare)
        assert given["precision"] == ("fp32", "fp16")


def test_a_pasted_line_builds_and_says_what_it_passed_over(trtq, client, cases):
    line = (
        "--explicitBatch --workspace=512 --avgRuns=5 --percentile=99 --device=0 --dumpLayerInfo "
        "--preview=+runtimeActivationResize"
    )
    done = trtq("submit", f"--onnx={cases / 'linear.onnx'}", *line.split(), code=4)
    assert done.stderr.count("Passed over") == 3 and "No layers to print" in done.stderr
    read_back = client.engine("last").snapshots["builder"]["read_back"]
    assert read_back["memory_pools"]["WORKSPACE"] == 512 << 20
    assert "RUNTIME_ACTIVATION_RESIZE_10_10" in read_back["preview_features"]


def test_options_of_another_tensorrt_are_all_named_at_once(client, cases):
    error = (
        client.build(cases / "linear.onnx", version_compatible=True, allow_fp16=True).jobs[0].error
    )
    assert "--version-compatible" in error.message and "--allow-fp16" in error.message


def test_a_format_that_changes_a_type_is_refused_with_the_ways_out(client, cases):
    error = client.build(cases / "linear.onnx", input_formats="fp16:chw").jobs[0].error
    assert error.kind == "unsupported_option" and "leave out 'fp16:'" in error.hint


@pytest.mark.slow
def test_repro_of_a_failed_build_has_the_converted_graph_that_failed(client, cases):
    run = client.build(cases / "linear.onnx", precision="fp16", input_formats="fp16:chw")
    assert run.status == "failed"
    assert "--onnx=converted/model.onnx" in client.repro(run.id, output="bug.zip").command
    with zipfile.ZipFile("bug.zip") as bundle:
        assert "converted/model.onnx" in bundle.namelist()


def test_percentiles_are_those_of_the_stored_samples(client, cases):
    quick = {"runtime": "onnxruntime", "warmup_ms": 1, "iterations": 1000}
    run = client.submit(cases / "linear.onnx", percentiles="0,99,99.9", **quick)
    samples = sorted(client.samples(run.jobs[0].id)["compute"])
    assert run.benchmark.percentiles == {"0": samples[0], "99": samples[989], "99.9": samples[998]}


def test_layers_are_printed_with_or_without_their_details(capsys):
    detailed = {
        "Name": "conv0",
        "LayerType": "correlation",
        "Outputs": [{"Name": "c", "Dimensions": [1, 16], "Format/Datatype": "Half"}],
    }
    layer_information("1234", {"layer_information": {"Layers": [detailed, "relu0"]}}, True)
    printed = capsys.readouterr()
    assert not printed.out and "[1, 16] Half" in printed.err and "relu0" in printed.err


TEN, ELEVEN = "10.16.1.11", "11.1.0.106"
WRITTEN = [
    (
        {"input_formats": "linear", "tensor_formats": {"y": "CHW4+hwc8"}},
        "--stronglyTyped --inputIOFormats=fp32:chw,int64:chw --outputIOFormats=fp16:chw4+hwc8",
        "--inputIOFormats=chw,chw --outputIOFormats=chw4+hwc8",
    ),
    (
        {"memory_pools": "WORKSPACE:2G,tactic_shared_memory:48K,dla_managed_sram:1"},
        "--stronglyTyped --memPoolSize=workspace:2048M,tacticSharedMem:0.046875M,dlaSRAM:1M",
        "--memPoolSize=workspace:2048M,tacticSharedMem:0.046875M,dlaSRAM:1M",
    ),
    (
        {
            "preview_features": "+RUNTIME_ACTIVATION_RESIZE_10_10,-aliased-plugin-io-10-03",
            "tactic_sources": "-jit-convolutions",
        },
        "--stronglyTyped --tacticSources=-JIT_CONVOLUTIONS "
        "--preview=+runtimeActivationResize,-aliasedPluginIO1003",
        "--tacticSources=-JIT_CONVOLUTIONS --preview=+runtimeActivationResize,-aliasedPluginIO1003",
    ),
    (
        {"safety_scope": True, "memory_pools": "tactic_dram:1G"},
        "--stronglyTyped --restricted ; --memory-pools",
        "; --memory-pools --safety-scope",
    ),
    (
        {"build_route": "-a=on -b=2", "tf32": True, "strip_weights": True, "refit_identical": True},
        "--stronglyTyped --stripWeights ; --build-route",
        "'--setBuildRoute=-a=on -b=2' --stripWeights",
    ),
    (
        {"dla_core": 0, "layer_device_types": "conv:dla", "hardware_compatibility": "ampere_plus"},
        "--stronglyTyped --useDLACore=0 --hardwareCompatibilityLevel=ampere+ "
        "--layerDeviceTypes=conv:DLA",
        "--useDLACore=0 --hardwareCompatibilityLevel=ampere+ --layerDeviceTypes=conv:DLA",
    ),
    (
        {"allow_fp16": True, "allow_int8": True, "tensor_types": "image:float16"},
        "--inputIOFormats=fp16:chw,int64:chw --fp16 --int8",
        None,
    ),
]


def written(options, version, measures=False, building=True):
    """The arguments, and after a semicolon what trtexec lacks."""
    options = Options.of(options)
    plan = plan_shapes(MODEL.inputs, options)
    spec = Spec(kind="build", requested=options.given(), model=MODEL, plan=plan)
    toolchain = Toolchain(flavour="tensorrt", version=version)
    arguments, lacking = arguments_for(spec, toolchain, measures, building)
    always = ("--skipInference", "--profilingVerbosity=detailed")
    return [word for word in arguments if word not in always] + [";"] * bool(lacking) + lacking


@pytest.mark.parametrize(("options", "on_10", "on_11"), WRITTEN)
def test_a_build_is_written_as_each_versions_parser_takes_it(options, on_10, on_11):
    assert written(options, TEN) == shlex.split(on_10)
    assert on_11 is None or written(options, ELEVEN) == shlex.split(on_11)


def test_a_flag_is_not_written_for_a_version_from_before_it():
    assert written({"plugin_override": True}, "10.14.1.48")[-2:] == [";", "--plugin-override"]
    assert written({"plugin_override": True}, TEN)[-1] == "--enablePluginOverride"


def test_a_benchmark_keeps_its_plugins_and_its_exact_iterations():
    options = {"plugins": ["a.so", "b.so"], "dynamic_plugins": "c.so", "iterations": 50}
    plugins = ["--staticPlugins=a.so", "--staticPlugins=b.so", "--dynamicPlugins=c.so"]
    assert written(options, ELEVEN, True, False) == ["--duration=0", *plugins, "--iterations=50"]
    assert "--duration=0" not in written(options | {"duration": 2}, ELEVEN, True, False)


def test_an_engine_is_loaded_with_leave_for_its_host_code_and_on_its_dla():
    options = {"version_compatible": True, "dla_core": 1, "optimization_level": 5}
    assert written(options, TEN, building=False) == ["--useDLACore=1", "--versionCompatible"]
