"""Tells a model whose version ONNX Runtime does not read from one whose operators it lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from trtq.shared.errors import JobFailure
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.compatibility import converting_command
from trtq.workers.runner.work import Work

_OLDEST_OPSET = 7
_PLAIN_OPSET, _PLAIN_IR_VERSION = 13, 7
"""Every ONNX Runtime reads these."""


@contextmanager
def naming_versions(work: Work) -> Iterator[None]:
    try:
        yield
    except JobFailure as failure:
        if failure.kind != "unsupported_model" or not (found := _version_at_fault(work)):
            raise
        reason, hint = found
        raise JobFailure(
            failure.kind, f"ONNX Runtime cannot run the model: {reason}.", hint
        ) from None


def _version_at_fault(work: Work) -> tuple[str, str] | None:
    assert work.spec.model
    outline = read_outline(work.folder / work.spec.model.entry)
    opset, ir_version = outline.opset, outline.ir_version
    if 0 < opset < _OLDEST_OPSET:
        reason = f"its opset is {opset}, and ONNX Runtime reads opset {_OLDEST_OPSET} and later"
        return reason, converting_command(17)
    if opset > (newest := _newest(opset, _PLAIN_OPSET, "opset")):
        reason = f"its opset is {opset}, and this ONNX Runtime reads up to opset {newest}"
        return reason, f"upgrade onnxruntime on the worker, or {converting_command(newest)}"
    if ir_version > (newest := _newest(ir_version, _PLAIN_IR_VERSION, "ir_version")):
        reason = f"its IR version is {ir_version}, and this ONNX Runtime reads up to {newest}"
        return (
            reason,
            f"upgrade onnxruntime on the worker, or save the model with ir_version={newest}",
        )
    return None


def _newest(wanted: int, known: int, which: str) -> int:
    """ONNX Runtime does not publish its limits, so it is given empty models until it refuses one."""
    while known < wanted and _reads(**{which: known + 1}):
        known += 1
    return known


def _reads(opset: int = _PLAIN_OPSET, ir_version: int = _PLAIN_IR_VERSION) -> bool:
    import onnxruntime
    from onnx import TensorProto, helper

    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    model = helper.make_model(
        helper.make_graph([], "empty", [value], [value]),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
    )
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception:
        return False
    return True
