"""The commands that start a run."""

from typing import Any

import click

from trtq.cli.common import FILE, Call, name_flag
from trtq.cli.flags import arguments, option_flags, run_command
from trtq.shared import options as groups
from trtq.shared.errors import Exit
from trtq.shared.model.results import Run

_QUEUE_AND_FILES = (groups.QueueOptions, groups.OutputOptions)
_layers_flag = click.option(
    "--dump-layer-info", is_flag=True, help="Print the engine's layers. [trtexec: --dumpLayerInfo]"
)


def _conclude(call: Call, run: Run, dump_layer_info: bool) -> int:
    code = call.conclude(run)
    if dump_layer_info:
        from trtq.cli.render.snapshots import layer_information

        ids = dict.fromkeys(job.engine_id for job in run.jobs if job.engine_id)
        engines = [engine for engine in map(call.client.engine, ids) if engine.snapshots["engine"]]
        for engine in engines:
            layer_information(engine.id, engine.snapshots["engine"], to_stderr=call.as_json)
        if not engines:
            call.progress.message(
                "No layers to print: they are known for an engine that trtq built, once it has "
                "been on a GPU."
            )
    return code


@run_command(
    "trtq submit model.onnx",
    "trtq submit bert.onnx --dim sequence_length=128 --precision fp16",
    "trtq submit model.onnx --minShapes=x:1x8 --optShapes=x:4x8 --maxShapes=x:8x8",
    "trtq submit model.onnx --each toolchain --rounds 5",
    "trtq submit network.py:build",
    options=option_flags(),
    head_start=True,
)
@click.argument("model", type=FILE)
@name_flag
@_layers_flag
@click.option("--skipInference", "skip_inference", is_flag=True, hidden=True)
def submit(call: Call, dump_layer_info: bool, skip_inference: bool, **flags: Any) -> int:
    """Build MODEL with TensorRT, verify it against ONNX Runtime, and benchmark it."""
    start = call.client.build if skip_inference else call.client.submit
    return _conclude(call, start(**arguments(flags)), dump_layer_info)


@run_command(
    "trtq build model.onnx --dim batch=1:4:8 --save-engine model.plan",
    "trtq build model.onnx --refittable --strip-weights",
    options=option_flags(groups.ShapeOptions, *groups.BUILD_GROUPS, *_QUEUE_AND_FILES),
    head_start=True,
)
@click.argument("model", type=FILE)
@name_flag
@_layers_flag
@click.option("--skipInference", is_flag=True, hidden=True, expose_value=False)
def build(call: Call, dump_layer_info: bool, **flags: Any) -> int:
    """Build an engine from MODEL, and do not run it."""
    return _conclude(call, call.client.build(**arguments(flags)), dump_layer_info)


@run_command(
    "trtq check model.onnx",
    "trtq check model.onnx --each toolchain",
    options=option_flags(groups.ParserOptions, groups.QueueOptions),
)
@click.argument("model", type=FILE)
def check(call: Call, **flags: Any) -> int:
    """Report which nodes of MODEL TensorRT's parser supports. Nothing is built."""
    run = call.client.check(**arguments(flags))
    reports = [job.support for job in run.jobs if job.support]
    if not call.as_json or len(reports) < len(run.jobs):
        return call.conclude(run)
    # With several toolchains, the top of the document speaks for the first that objects.
    summary = next((report for report in reports if not report.supported), reports[0])
    call.emit(run.to_json() | summary.to_json(), lambda _: None)
    return Exit.OK if summary.supported else Exit.FAILED


@run_command(
    "trtq bench last --dim batch=8 --include-copies",
    "trtq bench model.plan --model model.onnx",
    options=option_flags(
        groups.ShapeOptions, groups.VerifyOptions, groups.BenchmarkOptions, *_QUEUE_AND_FILES
    ),
    head_start=True,
)
@click.argument("engine", type=FILE)
@click.option(
    "--model", metavar="FILE", help="For an engine file: the ONNX model to verify it against."
)
@_layers_flag
def bench(call: Call, dump_layer_info: bool, **flags: Any) -> int:
    """Verify and benchmark ENGINE: a file, a name, or the id of an engine or of its run."""
    return _conclude(call, call.client.bench(**arguments(flags)), dump_layer_info)


@run_command(
    "trtq refit last retrained.onnx",
    "trtq refit prod retrained.onnx --name prod",
    "trtq refit 3f9a head.safetensors --save-engine new.plan",
    options=option_flags(groups.VerifyOptions, *_QUEUE_AND_FILES),
)
@click.argument("engine", type=FILE)
@click.argument("model", type=FILE)
@name_flag
def refit(call: Call, **flags: Any) -> int:
    """Make a new engine from ENGINE with the weights of MODEL: ONNX, .npz or .safetensors."""
    return call.conclude(call.client.refit(**arguments(flags)))
