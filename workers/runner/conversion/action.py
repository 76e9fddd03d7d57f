"""The runner's `convert` action: leaves the converted model and its record in the task's folder."""

import time
from collections.abc import Iterator
from pathlib import Path

from trtq.graph.draft import Calibrator, Recipe
from trtq.graph.errors import CannotRun, InvalidOriginal, NothingToLower
from trtq.graph.pipeline import run_passes
from trtq.shared.errors import BadInput, JobFailure, TrtqError
from trtq.shared.formats.arrays import Array, read_batch
from trtq.shared.model.conversion import CONVERSION, QUANTIZED, OutOfRange
from trtq.shared.model.lowerings import NOTHING_TO_LOWER
from trtq.shared.model.protocol import CONVERTED
from trtq.shared.model.runtimes import RUNTIMES
from trtq.workers.runner.conversion.result import notes_on_nodes_left, our_fault
from trtq.workers.runner.work import Work

_CALIBRATING = "Calibrating"


def convert(work: Work, source: Path | None = None, out_of_range: OutOfRange | None = None) -> None:
    spec = work.spec
    assert spec.model
    source = source or work.folder / spec.model.entry
    phase = f"Converting to {spec.converts_to}" if spec.converts_to else "Rewriting"
    with work.phase("Lowering" if work.task.lower else phase):
        started = time.monotonic()
        try:
            conversion = run_passes(source, work.folder / CONVERTED, recipe_for(work, out_of_range))
        except (OSError, MemoryError, TrtqError):
            raise
        except NothingToLower as nothing:
            for note in notes_on_nodes_left(*nothing.args):
                work.note(note)
            raise JobFailure(NOTHING_TO_LOWER, "no lowering applies.") from None
        except Exception as error:
            raise _explained(work, source, error) from error
    timed = conversion.model_copy(update={"seconds": round(time.monotonic() - started, 3)})
    (work.folder / CONVERSION).write_text(timed.model_dump_json(), "utf-8")


def calibration_batches(work: Work) -> Iterator[dict[str, Array]]:
    assert work.spec.model
    if not (files := sorted(work.spec.files_in("calibration/"))):
        return
    work.begin(_CALIBRATING, len(files))
    for index, name in enumerate(files):
        yield read_batch(work.folder / name, work.spec.model.inputs)
        work.step(_CALIBRATING, index)
    work.end(_CALIBRATING)


def recipe_for(work: Work, out_of_range: OutOfRange | None) -> Recipe:
    spec, options = work.spec, work.options
    assert spec.model
    if spec.converts_to in QUANTIZED and not spec.files_in("calibration/"):
        raise BadInput(
            f"the scales of an {spec.converts_to} engine file cannot be found again.",
            "refit the stored engine by its id, or give a model that already has Q/DQ nodes",
        )
    shapes = spec.plan.shapes if spec.plan else {}
    return Recipe(
        precision=spec.converts_to,
        from_fp16=bool(spec.converts_to) and spec.model.precision == "fp16",
        converted_io=spec.converted_io,
        lower=work.task.lower,
        ends=spec.ends,
        rewrites=spec.rewrites,
        fixed_sizes=spec.fixed_sizes,
        named_tensors=options.named_tensors,
        keep_fp32=options.keep_fp32,
        calibrator=Calibrator(
            lambda: calibration_batches(work),
            options.calibration_method,
            options.calibration_percentile,
        ),
        on_cpu=not RUNTIMES[options.runtime].on_gpu,
        has_8_bit_faults=bool(work.task.toolchain and work.task.toolchain.has_8_bit_faults),
        inline=not options.plugin_files,
        out_of_range=out_of_range,
        shapes={t.name: shapes.get(t.name, ()) for t in spec.model.inputs if not t.holds_shape},
    )


def _explained(work: Work, source: Path, error: Exception) -> JobFailure:
    precision = work.spec.converts_to
    if isinstance(error, InvalidOriginal):
        done = f"converted to {precision}" if precision else "rewritten"
        flag = "--precision" if precision else "--rewrite"
        return JobFailure(
            "conversion_failed",
            f"the model cannot be {done}, since it is not valid ONNX: {error}",
            f"export it again, or leave out {flag}",
        )
    if isinstance(error, CannotRun):
        from trtq.workers.runner.onnxruntime.loading import LoadedModel

        try:
            original = LoadedModel(source)
            for batch in calibration_batches(work):
                original.run(batch)
        except JobFailure as failure:
            message = f"{precision} needs calibration, and {failure.message}"
            return JobFailure("conversion_failed", message, failure.hint)
    return our_fault(work, " ".join(str(error).split())[:600] or type(error).__name__)
