"""Options about verifying, measuring, queueing, and files to write afterwards."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from trtq.shared.formats.grids import MOST_POINTS, parse_axes
from trtq.shared.model.runtimes import RUNTIMES, TENSORRT
from trtq.shared.options.declare import (
    AS_LIST,
    CLASSIC,
    File,
    Group,
    PerName,
    Seconds,
    numbers_in,
    one_of,
    option,
    per_name,
)

DAY = 86400
MOST_SAMPLES = 10_000_000  # Every sample is stored.
# Before the timing, and again after it. A fault that shows on one launch in twenty escapes two
# hundred launches about once in 30,000 times.
DEFAULT_LAUNCHES = 100
_EACH = ("gpu", "worker", "toolchain")
GivenTolerance = Annotated[float | None, Field(ge=0)]


class VerifyOptions(Group):
    title = "Inputs and verification"

    inputs: File = option(
        "Input values, as .npz, .safetensors, .npy or Polygraphy's JSON. A folder of them is a "
        "data set: every batch is verified, and the first is timed.",
        metavar="FILE|DIR",
        path=True,
    )
    raw_inputs: PerName = option(
        "Input values as raw binary files.", "--loadInputs", "NAME:FILE,…", path=True
    )
    input_values: Annotated[dict[str, str], per_name(numbers_in, "=")] = option(
        "Fill an input with this number, or with these, and generate only the others.",
        metavar="NAME=V[/V…]",
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] = option("Seed of the generated inputs.", default=0)
    verify: bool = option("Compare every output with ONNX Runtime's.", default=True)
    verify_range: bool | None = option(
        "Also verify each profile's smallest, tuned and largest shapes, as is the default for "
        "an engine with a range."
    )
    verify_launches: Annotated[int | None, Field(ge=1, le=100_000)] = option(
        "Launches to verify on each stream, before the timing and again after it."
    )
    rtol: GivenTolerance = option("Relative tolerance, instead of the precision's.", "--rtol")
    atol: GivenTolerance = option("Absolute tolerance, instead of the precision's.", "--atol")


class BenchmarkOptions(Group):
    title = "Benchmark"

    runtime: str = option(
        "What runs the model. ONNX Runtime uses the CPU.",
        choices=tuple(RUNTIMES),
        default=TENSORRT.name,
    )
    at: Annotated[dict[str, str], BeforeValidator(parse_axes)] = option(
        f"Also verify and time these sizes of a dimension. Repeat it for a grid of up to {MOST_POINTS} "
        "points. In new/past=128/0,1/128, two dimensions move together.",
        metavar="DIM=A,B",
    )
    include_copies: bool = option(
        "Time the copies to and from the GPU too.", "--includeDataTransfers", default=False
    )
    cuda_graph: bool = option("Replay a captured CUDA graph.", "--useCudaGraph", default=True)
    streams: Annotated[int, Field(ge=1, le=64)] = option(
        "Inferences to run side by side.", "--infStreams", default=1
    )
    warmup_ms: Annotated[float, Field(ge=0, le=1000 * DAY)] = option(
        "Least milliseconds to run before measuring.", "--warmUp", "MS", default=200
    )
    duration: Annotated[Seconds, Field(ge=0, le=DAY)] | None = option(
        "Measure for this long, not until the median is stable.", "--duration", "SECONDS"
    )
    iterations: Annotated[int | None, Field(ge=1, le=MOST_SAMPLES)] = option(
        "Take this many samples; with a duration, at least this many.", "--iterations"
    )
    max_duration: Annotated[Seconds, Field(gt=0, le=DAY)] = option(
        "How long to wait for a stable median.", metavar="SECONDS", default=3
    )
    percentiles: Annotated[
        tuple[Annotated[float, Field(ge=0, le=100)], ...], AS_LIST, Field(max_length=20)
    ] = option("Also report these percentiles of the latency.", "--percentile", "99.9,…")
    energy: bool = option("Measure the GPU's joules a sample, in a separate pass.", default=False)
    energy_window: Annotated[Seconds, Field(ge=1, le=3600)] = option(
        "How long --energy measures.", metavar="SECONDS", default=3
    )
    layer_times: bool = option(
        "Time each layer, in a separate pass.", "--dumpProfile", default=True
    )


def _commit(text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-fA-F]{4,64}", text.strip()):
        raise ValueError(f"'{text:.80}' is not a commit's hash, as git rev-parse HEAD prints it")
    return text and text.strip().lower()


class QueueOptions(Group):
    title = "Queue"

    on: Annotated[dict[str, str], per_name(separator="=")] = option(
        "Choose workers by gpu, toolchain, worker, host or a label.", metavar="KEY=VALUE"
    )
    each: Annotated[tuple[Annotated[str, one_of(*_EACH)], ...], AS_LIST] = option(
        "Run once on each kind of GPU, worker or toolchain.", metavar="|".join(_EACH)
    )
    rounds: Annotated[int | None, Field(ge=1, le=1000)] = option(
        "Independent measurements, each with its own cold build and process."
    )
    reuse: bool = option("Take the engine of an identical earlier request.", default=True)
    cache: bool = option("Use the stored timing and runtime caches.", default=True)
    ignore_cache_mismatch: bool = option(
        "Accept a timing cache that was made on another kind of GPU.", only=CLASSIC, default=False
    )
    priority: Annotated[int | None, Field(ge=0, le=9)] = option(
        "From 0 to 9; higher goes first. The default is 5, and 2 for suites."
    )
    timeout: Annotated[Seconds, Field(gt=0)] | None = option(
        "Fail a job that runs for longer.", metavar="SECONDS"
    )
    label: Annotated[str | None, Field(max_length=200)] = option(
        "A name for the run, shown in lists.", metavar="TEXT"
    )
    commit: Annotated[str | None, AfterValidator(_commit)] = option(
        "The commit that the run is of, for history, exports and filters.", metavar="SHA"
    )
    tag: Annotated[
        dict[Annotated[str, Field(max_length=100)], Annotated[str, Field(max_length=200)]],
        per_name(separator="="),
        Field(max_length=50),
    ] = option("Stored with the run, for exports and filters; repeat it.", metavar="KEY=VALUE")
    verbose: bool = option("Keep TensorRT's verbose log.", "--verbose", default=False)


def _output(text: str, trtexec: str = "") -> Any:
    return option(text, trtexec, "FILE", path=True)


class OutputOptions(Group):
    title = "Files to write"

    save_engine: File = _output("Write the engine.", "--saveEngine")
    timing_cache_file: File = option(
        "Start from this timing cache, and write it back.",
        "--timingCacheFile",
        "FILE",
        only=CLASSIC,
        path=True,
    )
    export_times: File = _output("Write the samples as trtexec's JSON.", "--exportTimes")
    export_profile: File = _output("Write the layer times as trtexec's JSON.", "--exportProfile")
    export_layer_info: File = _output(
        "Write the engine's layers as trtexec's JSON.", "--exportLayerInfo"
    )
    save_outputs: File = _output("Write the outputs as .safetensors.")
    save_debug_tensors: File = _output("Write the debug tensors as .safetensors.")
