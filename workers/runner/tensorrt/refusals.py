"""Says why TensorRT's parser refused a model, where the parser's own words do not."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trtq.runtime.library import DTYPES
from trtq.shared.errors import JobFailure
from trtq.shared.formats.onnx.analysis import COUNTING, sized_by_data
from trtq.shared.formats.onnx.outline import Outline
from trtq.shared.model.compatibility import converting_command
from trtq.shared.model.complaints import Complaint, Refused, places_in, plainly
from trtq.shared.model.results import NodeError
from trtq.shared.text import quoted
from trtq.workers.runner.tensorrt.adapter import TensorRT

_OLDEST_OPSET = 7
_INPUT_TYPES = {*DTYPES.values(), "float64"} - {"float8_e8m0fnu"}
_INTEGER_OPERATORS = {
    "ConvInteger", "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul",
    "MatMulInteger", "MatMulIntegerToFloat", "QAttention", "QGemm", "QLinearAdd", "QLinearConv",
    "QLinearMatMul",
}  # fmt: skip
"""What ONNX Runtime's quantizer writes for CPUs."""
_SIZED_BY_DATA = "The size of its result depends on the data, which TensorRT-RTX cannot build."
_MISCOMPUTED = {
    "SimplifiedLayerNormalization": "TensorRT-RTX subtracts the mean, which this norm must not."
}
# The parser gives the text of the assertion that failed, and some of its assertions are `false`.
_FALSE = re.compile(r'(Assertion failed: )?(\(?false\)?(\s*&&\s*|:\s*|$)|\S+ && (?="))')
_NEXT_STEPS = {
    _SIZED_BY_DATA: "use TensorRT 10 or 11, or cut the model there and give that size as a shape",
    "is a shape tensor and must have type": "--fix NAME=VALUES makes that input a constant",
    "Cannot infer squeeze": "give a range in which no axis is 1 at only some shapes, as with --dim",
    "zero point": "submit the float model that it was made from, with --precision int8",
}
"""The hint, by words of the first error."""


def parser_errors(parser: Any) -> tuple[NodeError, ...]:
    errors = []
    for error in map(parser.get_error, range(parser.num_errors)):
        at_node = error.node() >= 0
        name = (error.node_name() or f"#{error.node()}") if at_node else None
        op = error.node_operator() if at_node else None
        errors.append(NodeError(node=name, op=op, message=_reason(error.desc().strip(), op)))
    return tuple(dict.fromkeys(errors))


def _reason(description: str, op: str | None) -> str:
    found = _FALSE.match(description)
    subject = f"The operator {op}" if op else "An operator"
    said = plainly(description[found.end() :].strip('"') if found else description)
    return said or f"{subject} is unsupported."


def miscomputed(adapter: TensorRT, outline: Outline) -> tuple[NodeError, ...]:
    """The nodes that TensorRT-RTX parses as another operator. With --as-is, they are built."""
    return tuple(
        NodeError(node=node.name or f"#{number}", op=node.op, message=_MISCOMPUTED[node.op])
        for number, node in enumerate(outline.nodes + outline.nested_nodes)
        if node.op in _MISCOMPUTED
        and adapter.toolchain.family == "rtx"
        and not adapter.work.options.as_is
    )


def node_errors(adapter: TensorRT, outline: Outline, parser: Any) -> tuple[NodeError, ...]:
    """The parser's errors, and those that TensorRT-RTX would show only in a build."""
    errors = parser_errors(parser) + miscomputed(adapter, outline)
    nodes = sized_by_data(outline) if adapter.toolchain.family == "rtx" else []
    # It may fold a size that only seems to depend on the data, and then has no error.
    if not (errors or any(node.op in COUNTING for node in nodes)):
        return ()
    numbers = {id(node): f"#{number}" for number, node in enumerate(outline.nodes)}
    sized = {node.name or numbers.get(id(node), "nested"): node.op for node in nodes}
    return (
        *(error for error in errors if error.node not in sized or error.op not in COUNTING),
        *(NodeError(node=name, op=op, message=_SIZED_BY_DATA) for name, op in sized.items()),
    )


def _complaints(parser: Any) -> Iterator[Complaint]:
    for error in map(parser.get_error, range(parser.num_errors)):
        at_node = error.node() >= 0
        yield Complaint(
            code=error.code().name,
            places=(f"{Path(error.file()).name}:{error.line()}", *places_in(error.desc())),
            node=(error.node_name() or None) if at_node else None,
            op=error.node_operator() if at_node else None,
        )


def unsupported(adapter: TensorRT, outline: Outline, parser: Any) -> JobFailure:
    errors = node_errors(adapter, outline, parser)
    return Refused(_explained(adapter, outline, errors), _complaints(parser))


def _explained(adapter: TensorRT, outline: Outline, errors: tuple[NodeError, ...]) -> JobFailure:
    what, why = f"{adapter.toolchain.name} does not support the model", _listed(errors)
    steps = (step for e in errors[:1] for words, step in _NEXT_STEPS.items() if words in e.message)
    hint = next(steps, "replace those nodes in the export; trtq check MODEL lists them all")
    if adapter.work.options.as_is:
        hint += "; without --as-is, trtq tries to lower them"
    if odd := [tensor for tensor in outline.inputs if tensor.dtype not in _INPUT_TYPES]:
        inputs = ", ".join(f"input '{tensor.name}' is {tensor.dtype}" for tensor in odd)
        why = f"{inputs}, and TensorRT takes no such type."
        hint = "export the model with inputs of float32, float16, int32, int64, uint8 or bool"
    elif 0 < outline.opset < _OLDEST_OPSET:
        why = f"its opset is {outline.opset}, and TensorRT reads opset {_OLDEST_OPSET} and later."
        hint = converting_command(17)
    elif integer := sorted({error.op for error in errors if error.op} & _INTEGER_OPERATORS):
        why = f"it was quantized for a CPU, and its operators {quoted(integer)} are unsupported. {why}"
        hint = "submit the float model that it was made from, with --precision int8 --calibration-data DIR"
    elif not errors:
        return adapter.failure("unsupported_model", what, hint)
    return JobFailure("unsupported_model", f"{what}: {why}", hint)


def _listed(errors: tuple[NodeError, ...]) -> str:
    lines = [f"node '{e.node}' ({e.op}): {e.message}" if e.node else e.message for e in errors[:5]]
    return " ".join(lines) + (f" And {len(errors) - 5} more." if len(errors) > 5 else "")
