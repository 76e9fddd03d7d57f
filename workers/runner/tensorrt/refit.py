"""Gives an engine new weights, saves it, and verifies the saved file."""

from contextlib import suppress
from typing import Any

import numpy as np

from trtq.shared.errors import BadInput, JobFailure
from trtq.shared.model.protocol import ENGINE_OUT
from trtq.shared.model.specs import ENGINE_FILE
from trtq.shared.text import quoted
from trtq.workers.runner.conversion.result import model_to_run
from trtq.workers.runner.inputs import named_weights, patch_model
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.engines import JobEngine
from trtq.workers.runner.tensorrt.refusals import parser_errors
from trtq.workers.runner.tensorrt.session import EngineSession
from trtq.workers.runner.verification import Verification
from trtq.workers.runner.work import Work


def refit(work: Work) -> None:
    adapter = TensorRT(work)
    with work.phase("Loading the engine"):
        loaded = JobEngine.from_file(adapter, ENGINE_FILE)
    with work.phase("Refitting"):
        refitter = _refitter(adapter, loaded.engine)
        model = work.spec.model
        if model and not model.function:
            _from_onnx(adapter, refitter)
        else:
            _from_names(adapter, refitter)
    with work.phase("Saving the engine"):
        (work.folder / ENGINE_OUT).write_bytes(_serialize(adapter, loaded.engine))
    with work.phase("Reloading the engine"):
        del refitter, loaded
        session = EngineSession(JobEngine.from_file(adapter, ENGINE_OUT))
        work.snapshot("engine", session.describe())
    Verification(work, session).finish()


def _refitter(adapter: TensorRT, engine: Any) -> Any:
    # `engine.refittable` is False for some engines that do take a refit.
    with suppress(TypeError, RuntimeError):
        refitter = adapter.trt.Refitter(engine, adapter.logger)
        if refitter.get_all_weights():
            return refitter
    raise BadInput("the engine has no weights that can be refitted.", "build it with --refittable")


def _refuse_missing(refitter: Any) -> None:
    if missing := refitter.get_missing_weights():
        raise BadInput(f"these weights are missing: {quoted(missing)}.", "give them too")


def _from_onnx(adapter: TensorRT, refitter: Any) -> None:
    work = adapter.work
    assert work.spec.model
    named = work.spec.files_in("weights/")
    path = patch_model(work) if named else work.folder / work.spec.model.entry
    if work.graph_change:
        from trtq.workers.runner.conversion.refitting import convert_for_refit

        convert_for_refit(work, path)
        path = model_to_run(work)
    parser = adapter.trt.OnnxParserRefitter(refitter, adapter.logger)
    if not parser.refit_from_file(str(path)):
        _refuse_missing(refitter)
        reasons = " ".join(error.message for error in parser_errors(parser))
        raise JobFailure(
            "refit_failed", f"the model does not fit the engine: {reasons}", "rebuild it"
        )
    _apply(adapter, refitter)


def _from_names(adapter: TensorRT, refitter: Any) -> None:
    weights = {name: np.ascontiguousarray(a) for name, a in named_weights(adapter.work).items()}
    refittable = refitter.get_all_weights()
    if unknown := sorted(weights.keys() - set(refittable)):
        raise BadInput(f"the engine has no weights {quoted(unknown)}.", f"use {quoted(refittable)}")
    for name, values in weights.items():
        if not refitter.set_named_weights(name, adapter.trt.Weights(values)):
            raise adapter.failure("bad_input", f"'{name}' does not fit", "check its type and size")
    _apply(adapter, refitter)


def _apply(adapter: TensorRT, refitter: Any) -> None:
    _refuse_missing(refitter)
    if not refitter.refit_cuda_engine():
        raise adapter.failure("refit_failed", "the refit failed", "trtq logs")


def _serialize(adapter: TensorRT, engine: Any) -> Any:
    flags, config = adapter.trt.SerializationFlag, engine.create_serialization_config()
    stripped = config.get_flag(flags.EXCLUDE_WEIGHTS)
    # A stripped engine would otherwise leave its weights out again.
    config.clear_flag(flags.EXCLUDE_WEIGHTS)
    if hasattr(flags, "INCLUDE_REFIT"):
        config.set_flag(flags.INCLUDE_REFIT)
    elif stripped:
        adapter.work.note(
            "Before TensorRT 10.14, the result cannot be refitted again. For other weights, refit "
            "the stripped engine once more."
        )
    if (serialized := engine.serialize_with_config(config)) is None:
        raise adapter.failure("refit_failed", "the refitted engine cannot be saved", "trtq logs")
    return serialized
