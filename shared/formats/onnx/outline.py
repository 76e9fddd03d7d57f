"""The outline of a model: its nodes, tensors, and the shapes and places of its weights."""

import hashlib
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import Shape
from trtq.shared.formats.onnx import fields
from trtq.shared.formats.onnx.wire import CutShort, Malformed, Message, Reader, Span
from trtq.shared.model.tensors import Tensor
from trtq.shared.units import format_size

MAX_FILE_BYTES = 2**31 - 1
NO_NAMES = "", "?", "None", "-1"
"""What exporters call a dimension that has no name. Two of them need not be equal."""
_MOST_AXES = 64
DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    8: "string", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    14: "complex64", 15: "complex128", 16: "bfloat16", 17: "float8_e4m3fn",
    18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
    23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2",
}  # fmt: skip
_STARTS_WITH_IR_VERSION = b"\x08"
_EXPORT = "export it with torch.onnx.export"
_LOOKALIKES = (
    (rb"\Z", "empty", "export or download the model again"),
    (b'.{8}{"', "a safetensors file", "export the model to ONNX"),
    (
        b"(\xef\xbb\xbf)?version https://git-lfs",
        "a Git LFS pointer",
        "fetch the model with git lfs pull",
    ),
    (b"PK\x03\x04", "a zip archive, as a PyTorch checkpoint is", _EXPORT),
    (b"\x80", "a Python pickle, as an old PyTorch checkpoint is", _EXPORT),
    (b"ftrt", "a TensorRT engine", "trtq bench FILE"),
    (b"\x1f\x8b", "a gzip archive", "unpack it first"),
    (b"\x89HDF", "an HDF5 file, as a Keras model is", "export it to ONNX"),
    (b"GGUF", "a GGUF model", "export the original to ONNX"),
    (b"(\xef\xbb\xbf)?<", "a web page", "download the raw file, not the page about it"),
)


class Weight(NamedTuple):
    dtype: str
    shape: Shape
    content: str = ""
    """A hash of a small integer tensor, whose values are part of the graph's structure."""


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, object]


@dataclass
class Outline:
    nodes: list[Node] = field(default_factory=list)
    """The main graph's nodes, in the file's order."""
    nested_nodes: list[Node] = field(default_factory=list)
    """The nodes of subgraphs and functions."""
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    weights: dict[str, Weight] = field(default_factory=dict)
    external: dict[str, int] = field(default_factory=dict)
    """Each external file's location, and the size that it must have at least."""
    locations: set[str] = field(default_factory=set)
    """Those, and any other that some parser could take from the file for a tensor's location."""
    dtypes: set[str] = field(default_factory=set)
    unranked: set[str] = field(default_factory=set)
    opset: int = 0
    """That of ONNX's own operators."""


def read_outline(path: Path, shown_as: str = "") -> Outline:
    name = shown_as or str(path)
    with path.open("rb") as file:
        reader = Reader(file.fileno())
        _refuse_lookalike(name, reader)
        outline, whole = Outline(), Span(reader, 0, reader.size)
        try:
            _model(model := Message(fields.MODEL, whole), outline)
            # Fields are written in the order of their numbers, and the opsets follow the graph.
            cut_short, is_model = not model.all("opset_import"), bool(outline.outputs)
        except (ValueError, RecursionError) as error:  # Malformed, or an offset that is no number.
            cut_short, is_model = isinstance(error, CutShort), False
        # Every exporter starts a model with its IR version.
        if cut_short and (is_model or reader.read(0, 1) == _STARTS_WITH_IR_VERSION):
            raise BadInput(
                f"'{name}' is cut short: it ends after {reader.size:,} bytes, in the middle of "
                "the model.",
                "copy or download it again",
            )
    if not is_model:
        raise BadInput(f"'{name}' is not an ONNX model.", "export the model to ONNX")
    # Old exporters list the weights among the inputs.
    outline.inputs = [tensor for tensor in outline.inputs if tensor.name not in outline.weights]
    return outline


def _refuse_lookalike(name: str, reader: Reader) -> None:
    for start, what, hint in _LOOKALIKES:
        if re.match(start, reader.read(0, 64), re.DOTALL):
            raise BadInput(f"'{name}' is {what}, not an ONNX model.", hint)
    if reader.size > MAX_FILE_BYTES:
        raise BadInput(
            f"'{name}' holds {format_size(reader.size)}, and an ONNX file may hold 2 GiB.",
            "export the model with its weights as external data",
        )


def _model(model: Message, outline: Outline) -> None:
    for span in model.all("opset_import"):
        if (opset := Message(fields.OPERATOR_SET, span)).text("domain") in ("", "ai.onnx"):
            outline.opset = opset.integer("version")
    graph = Message(fields.GRAPH, *model.all("graph"))
    _graph(graph, outline, outline.nodes)
    outline.inputs = [_tensor(span, outline) for span in graph.all("input")]
    outline.outputs = [_tensor(span, outline) for span in graph.all("output")]
    functions = Message(fields.FUNCTION, *model.all("functions"))
    outline.nested_nodes.extend(_node(span, outline) for span in functions.all("node"))
    for default in functions.all("attribute_proto"):
        _attribute(default, outline)
    training = Message(fields.TRAINING_INFO, *model.all("training_info"))
    for span in training.all("initialization", "algorithm"):
        _graph(Message(fields.GRAPH, span), Outline(locations=outline.locations), [])


def _graph(graph: Message, outline: Outline, nodes: list[Node]) -> None:
    nodes.extend(_node(span, outline) for span in graph.all("node"))
    outline.weights.update(_weight(span, outline) for span in graph.all("initializer"))
    for span in graph.all("sparse_initializer"):
        outline.weights.update(_sparse(span, outline)[:1])


def _sparse(span: Span, outline: Outline) -> list[tuple[str, Weight]]:
    parts = Message(fields.SPARSE_TENSOR, span).all("values", "indices")
    return [_weight(part, outline) for part in parts]


def _node(span: Span, outline: Outline) -> Node:
    node = Message(fields.NODE, span)
    attributes = dict(_attribute(part, outline) for part in node.all("attribute"))
    op, outputs = node.text("op_type"), node.texts("output")
    if op == "Constant" and outputs and isinstance(value := attributes.get("value"), Weight):
        outline.weights[outputs[0]] = value
    if op == "Cast" and isinstance(target := attributes.get("to"), int):
        outline.dtypes.add(DTYPES.get(target, "unknown"))
    return Node(node.text("name"), op, node.texts("input"), outputs, attributes)


def _attribute(span: Span, outline: Outline) -> tuple[str, object]:
    attribute = Message(fields.ATTRIBUTE, span)
    values: list[object] = [n for part in attribute.all("i", "ints") for n in part.integers()]
    for part in attribute.all("f", "s", "floats", "strings"):
        values.append(part.bytes() if len(part) < 4096 else len(part))
    values += [_weight(part, outline)[1] for part in attribute.all("t", "tensors")]
    for part in attribute.all("g", "graphs"):
        _graph(Message(fields.GRAPH, part), outline, outline.nested_nodes)
    for part in attribute.all("sparse_tensor", "sparse_tensors"):
        _sparse(part, outline)
    return attribute.text("name"), values[0] if len(values) == 1 else values


def _weight(span: Span, outline: Outline) -> tuple[str, Weight]:
    tensor = Message(fields.TENSOR, span)
    dtype = DTYPES.get(tensor.integer("data_type"), "unknown")
    shape = tuple(size for part in tensor.all("dims") for size in part.integers())
    place: dict[str, str] = {}
    for part in tensor.all("external_data"):
        entry = Message(fields.ENTRY, part)
        place[entry.text("key")] = entry.text("value")
        if "location" in entry.texts("key"):
            outline.locations.update(entry.texts("value"))
    if len(shape) > _MOST_AXES:
        raise Malformed
    if tensor.integer("data_location") == fields.EXTERNAL:
        # The length is optional, and many exporters leave it out.
        needed = (math.prod(shape) * _bits(dtype) + 7) // 8
        end = int(place.get("offset", 0)) + max(int(place.get("length", 0)), needed)
        location = place.get("location", "")
        outline.external[location] = max(min(end, 2**63), outline.external.get(location, 0))
    outline.dtypes.add(dtype)
    content = ""
    if dtype in ("int32", "int64") and len(shape) <= 1:
        data = tensor.all("int32_data", "int64_data", "raw_data")
        content = hashlib.sha256(b"".join(p.bytes() for p in data if len(p) <= 256)).hexdigest()
    return tensor.text("name"), Weight(dtype, shape, content)


def _bits(dtype: str) -> int:
    """The first number in a type's name is its width. Zero where that is not known."""
    width = re.search(r"\d+", dtype)
    return int(width[0]) if width else 8 * (dtype == "bool")


def _tensor(span: Span, outline: Outline) -> Tensor:
    value = Message(fields.VALUE_INFO, span)
    kind = Message(fields.TYPE, *value.all("type"))
    tensor_type = Message(fields.TENSOR_TYPE, *kind.all("tensor_type"))
    name, dtype = value.text("name"), DTYPES.get(tensor_type.integer("elem_type"), "unknown")
    if not tensor_type.all("shape"):
        outline.unranked.add(name)
    outline.dtypes.add(dtype)
    axes = Message(fields.SHAPE, *tensor_type.all("shape")).all("dim")
    return Tensor.model_construct(name=name, dtype=dtype, shape=tuple(map(_extent, axes)))


def _extent(span: Span) -> int | str | None:
    axis = Message(fields.DIMENSION, span)
    if (size := axis.integer("dim_value", default=-1)) >= 0:
        return size
    return name if (name := axis.text("dim_param")) not in NO_NAMES else None
