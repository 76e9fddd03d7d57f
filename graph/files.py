"""Loads and saves a model. Its weights stay in their files until they are wanted."""

from pathlib import Path
from typing import Any

import onnx_ir as ir
from onnx import ModelProto, SparseTensorProto, TensorProto

from trtq.graph.protos import Place, from_proto, to_proto
from trtq.graph.tensors import SMALL, holders_in, mapped
from trtq.shared.formats.onnx.wire import Reader, Span
from trtq.shared.model.conversion import CONVERTED_WEIGHTS

_WEIGHTS = Path(CONVERTED_WEIGHTS).name
_INLINE_LIMIT = 1 << 30
_ALIGNMENT = 64
_PLAIN_BYTES = ("onnx.TensorProto.raw_data", "onnx.TensorProto.float_data")


def load(path: Path) -> ir.Model:
    with path.open("rb") as file:
        reader, proto = Reader(file.fileno()), ModelProto()
        _parse(proto, Span(reader, 0, reader.size), path.name)
    return from_proto(proto, lambda tensor: mapped(tensor, path.parent))


def _parse(message: Any, span: Span, location: str) -> None:
    """Protobuf would copy all weights twice. Here each becomes external data in the model's file."""
    if isinstance(message, SparseTensorProto):
        message.MergeFromString(span.reader.read(span.start, len(span)))
        return
    start = end = span.start
    data = None
    for number, part in span.fields():
        field = len(part) > 4 * SMALL and message.DESCRIPTOR.fields_by_number.get(number)
        if field and (field.message_type or field.full_name in _PLAIN_BYTES):
            message.MergeFromString(span.reader.read(start, end - start))
            start, inner = part.end, getattr(message, field.name)
            if field.message_type:
                _parse(inner.add() if hasattr(inner, "add") else inner, part, location)
            else:
                data = part
        end = part.end
    message.MergeFromString(span.reader.read(start, end - start))
    if data and message.data_location != TensorProto.EXTERNAL:
        message.data_location = TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", data.start), ("length", len(data))):
            message.external_data.add(key=key, value=str(value))


def save(model: ir.Model, path: Path, weights: str = _WEIGHTS) -> None:
    """As one file, or for a large model with its weights beside it, in a file of that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if sum(holder.tensor.nbytes for holder in holders_in(model)) > _INLINE_LIMIT:
        save_with_external_weights(model, path, path.with_name(weights), weights)
    else:
        path.write_bytes(ir.to_proto(model).SerializeToString())


def save_with_external_weights(model: ir.Model, path: Path, weights: Path, location: str) -> None:
    """`location` is the model's name for `weights`. Only one of them is in memory at a time."""
    with weights.open("wb") as file:

        def write(tensor: ir.TensorProtocol) -> Place:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            file.write(tensor.tobytes())
            return location, offset

        proto = to_proto(model, write)
    path.write_bytes(proto.SerializeToString())
