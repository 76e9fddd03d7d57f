"""Options about verifying, measuring, queueing, and files to write afterwards."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from trtq.shared.model.runtimes import RUNTIMES, TENSORRT
from trtq.shared.options.declare import (
    AS_LIST,
    CLASSIC,
    File,
    Group,
    Option,
    Seconds,
    one_of,
    per_name,
)

DAY = 86400
MOST_SAMPLES = 10_000_000  # Every sample is stored.
GivenTolerance = Annotated[float | None, Field(ge=0)]


def _numbers(text: str) -> str:
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    if not all(re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", n) for n in text.split("/")):
        raise ValueError(f"'{text}' is not a number, or numbers such as 0.667/1/0.8")
    return text


class VerifyOptions(Group):
    title = "Inputs and verification"

    inputs: Annotated[
        File,
        Option(
            "Input values, as .npz, .safetensors, .npy or Polygraphy's JSON. A folder of them is a "
            "data set: every batch is verified, and the first is timed.",
            metavar="FILE|DIR",
            path=True,
        ),
    ] = None
    raw_inputs: Annotated[
        dict[str, str],
        per_name(),
        Option("Input values as raw binary files.", "--loadInputs", "NAME:FILE,…", path=True),
    ] = {}
    input_values: Annotated[
        dict[str, str],
        per_name(_numbers, "="),
        Option(
            "Fill an input with this number, or with these, and generate only the others.",
            metavar="NAME=V[/V…]",
        ),
    ] = {}
    seed: Annotated[int, Field(ge=0, lt=2**63), Option("Seed of the generated inputs.")] = 0
    verify: Annotated[bool, Option("Compare every output with ONNX Runtime's.")] = True
    verify_range: Annotated[
        bool, Option("Also verify each profile's smallest, tuned and largest shapes.")
    ] = False
    verify_launches: Annotated[
        int | None,
        Field(ge=1, le=100_000),
        Option("Launches to verify on each stream, before the timing and again after it."),
    ] = None
    rtol: Annotated[
        GivenTolerance, Option("Relative tolerance, instead of the precision's.", "--rtol")
    ] = None
    atol: Annotated[
        GivenTolerance, Option("Absolute tolerance, instead of the precision's.", "--atol")
    ] = None


class BenchmarkOptions(Group):
    title = "Benchmark"

    runtime: Annotated[
        str,
        one_of(*RUNTIMES),
        Option("What runs the model. ONNX Runtime uses the CPU.", "", "|".join(RUNTIMES)),
    ] = TENSORRT.name
    include_copies: Annotated[
        bool, Option("Time the copies to and from the GPU too.", "--includeDataTransfers")
    ] = False
    cuda_graph: Annotated[bool, Option("Replay a captured CUDA graph.", "--useCudaGraph")] = True
    streams: Annotated[
        int, Field(ge=1, le=64), Option("Inferences to run side by side.", "--infStreams")
    ] = 1
    warmup_ms: Annotated[
        float,
        Field(ge=0, le=1000 * DAY),
        Option("Least milliseconds to run before measuring.", "--warmUp", "MS"),
    ] = 200
    duration: Annotated[
        Annotated[Seconds, Field(ge=0, le=DAY)] | None,
        Option("Measure for this long, not until the median is stable.", "--duration", "SECONDS"),
    ] = None
    iterations: Annotated[
        int | None,
        Field(ge=1, le=MOST_SAMPLES),
        Option("Take this many samples; with a duration, at least this many.", "--iterations"),
    ] = None
    max_duration: Annotated[
        Seconds,
        Field(gt=0, le=DAY),
        Option("How long to wait for a stable median.", "", "SECONDS"),
    ] = 3
    percentiles: Annotated[
        tuple[Annotated[float, Field(ge=0, le=100)], ...],
        AS_LIST,
        Field(max_length=20),
        Option("Also report these percentiles of the latency.", "--percentile", "99.9,…"),
    ] = ()
    energy: Annotated[bool, Option("Measure the GPU's joules a sample, in a separate pass.")] = (
        False
    )
    energy_window: Annotated[
        Seconds,
        Field(ge=1, le=3600),
        Option("How long --energy measures.", "", "SECONDS"),
    ] = 3
    layer_times: Annotated[
        bool, Option("Time each layer, in a separate pass.", "--dumpProfile")
    ] = True


def _commit(text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-fA-F]{4,64}", text.strip()):
        raise ValueError(f"'{text:.80}' is not a commit's hash, as git rev-parse HEAD prints it")
    return text and text.strip().lower()


class QueueOptions(Group):
    title = "Queue"

    on: Annotated[
        dict[str, str],
        per_name(separator="="),
        Option("Choose workers by gpu, toolchain, worker, host or a label.", "", "KEY=VALUE"),
    ] = {}
    each: Annotated[
        tuple[Annotated[str, one_of("gpu", "worker", "toolchain")], ...],
        AS_LIST,
        Option("Run once on each kind of GPU, worker or toolchain.", "", "gpu|worker|toolchain"),
    ] = ()
    rounds: Annotated[
        int | None,
        Field(ge=1, le=1000),
        Option("Independent measurements, each with its own cold build and process."),
    ] = None
    reuse: Annotated[bool, Option("Take the engine of an identical earlier request.")] = True
    cache: Annotated[bool, Option("Use the stored timing and runtime caches.")] = True
    ignore_cache_mismatch: Annotated[
        bool, Option("Accept a timing cache that was made on another kind of GPU.", only=CLASSIC)
    ] = False
    priority: Annotated[
        int | None,
        Field(ge=0, le=9),
        Option("From 0 to 9; higher goes first. The default is 5, and 2 for suites."),
    ] = None
    timeout: Annotated[
        Annotated[Seconds, Field(gt=0)] | None,
        Option("Fail a job that runs for longer.", "", "SECONDS"),
    ] = None
    label: Annotated[
        str | None, Field(max_length=200), Option("A name for the run, shown in lists.", "", "TEXT")
    ] = None
    commit: Annotated[
        str | None,
        AfterValidator(_commit),
        Option("The commit that the run is of, for history, exports and filters.", "", "SHA"),
    ] = None
    tag: Annotated[
        dict[Annotated[str, Field(max_length=100)], Annotated[str, Field(max_length=200)]],
        per_name(separator="="),
        Field(max_length=50),
        Option("Stored with the run, for exports and filters; repeat it.", "", "KEY=VALUE"),
    ] = {}
    verbose: Annotated[bool, Option("Keep TensorRT's verbose log.", "--verbose")] = False


def _output(text: str, trtexec: str = "") -> Option:
    return Option(text, trtexec, "FILE", path=True)


class OutputOptions(Group):
    title = "Files to write"

    save_engine: Annotated[File, _output("Write the engine.", "--saveEngine")] = None
    timing_cache_file: Annotated[
        File,
        Option(
            "Start from this timing cache, and write it back.",
            "--timingCacheFile",
            "FILE",
            only=CLASSIC,
            path=True,
        ),
    ] = None
    export_times: Annotated[
        File, _output("Write the samples as trtexec's JSON.", "--exportTimes")
    ] = None
    export_profile: Annotated[
        File, _output("Write the layer times as trtexec's JSON.", "--exportProfile")
    ] = None
    export_layer_info: Annotated[
        File, _output("Write the engine's layers as trtexec's JSON.", "--exportLayerInfo")
    ] = None
    save_outputs: Annotated[File, _output("Write the outputs as .safetensors.")] = None
    save_debug_tensors: Annotated[File, _output("Write the debug tensors as .safetensors.")] = None
