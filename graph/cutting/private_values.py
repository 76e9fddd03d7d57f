"""Replaces the constants and attribute values in a part of a model by random ones like them."""

import math
from decimal import ROUND_DOWN, Context

import numpy as np
import onnx_ir as ir
from onnx_ir import AttributeType

from trtq.graph import operators as ops
from trtq.graph.cutting.private_names import is_published
from trtq.graph.nodes import all_nodes, constant_of, inputs_at, op_of, opset_of
from trtq.graph.schemas import formals
from trtq.graph.tensors import holders_in, tensor_of
from trtq.shared.formats.arrays import Array

_MOST_SIZES = 16
"""A Pad has two for each of TensorRT's 8 axes."""
_INTEGERS = {"tensor(int32)", "tensor(int64)"}
_SIZES_OF_ANY_TYPE = {"OneHot": (1,), "Range": (0, 1, 2), "Resize": (1, 2), "Upsample": (1,)}
_WITH_DATA = {"Constant", "RegexFullMatch", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}
"""The operators of ONNX's main domain whose attributes are data, and no settings."""
_NUMBERS = AttributeType.INT, AttributeType.FLOAT
_LISTS = AttributeType.INTS, AttributeType.FLOATS, AttributeType.STRINGS
_PLAIN = *_NUMBERS, *_LISTS, AttributeType.STRING
_OF_GELU = math.sqrt(2), math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715
"""A runtime knows a GELU by these, and would not fuse one that has others."""


def replace_weights(model: ir.Model, rng: np.random.Generator) -> None:
    """Only sizes, axes and the settings of published operators stay, since nothing runs without."""
    sizes = _sizes(model)
    staying = {id(constant_of(value)) for value in sizes}
    for tensor, put in holders_in(model):
        if id(tensor) not in staying and not _is_of_gelu(tensor):
            put(tensor_of(lookalike(tensor.numpy(), rng)))
    owners: list[ir.Node | ir.Function] = [*all_nodes(model), *model.functions.values()]
    for owner in owners:
        for each in owner.attributes.values():
            stays = isinstance(owner, ir.Node) and _is_setting(owner, each, sizes)
            if each.type in _PLAIN and each.value is not None and not stays:
                other = lookalike(np.array(each.value), rng).tolist()
                owner.attributes.add(ir.Attr(each.name, each.type, other))


def _is_setting(node: ir.Node, attribute: ir.Attr, sizes: set[ir.Value]) -> bool:
    if op_of(node) in _WITH_DATA:
        return node.outputs[0] in sizes
    # Other domains keep trained tables, labels and paths in their lists and strings.
    return is_published(node, attribute.name) and (not node.domain or attribute.type in _NUMBERS)


def _sizes(model: ir.Model) -> set[ir.Value]:
    """The small constants that ONNX's operators read as sizes or axes, or compute those from."""
    direct = set[ir.Value]()
    for node in all_nodes(model):
        declared = enumerate(formals(node, opset_of(model))[0])
        whole = [at for at, each in declared if each.types <= _INTEGERS and each.name != "indices"]
        direct.update(inputs_at(node, [*whole, *_SIZES_OF_ANY_TYPE.get(op_of(node), ())]))
    seen, pending, found = set(direct), list(direct), set()
    while pending:
        writer = (value := pending.pop()).producer()
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            if tensor.size <= _MOST_SIZES and (value in direct or tensor.dtype.is_integer()):
                found.add(value)
        elif writer and op_of(writer) not in ops.MEASURING | ops.HEAVY:
            pending += (fresh := set(filter(None, writer.inputs)) - seen)
            seen |= fresh
    return found


def _is_of_gelu(tensor: ir.TensorProtocol) -> bool:
    single = tensor.size == 1 and tensor.dtype.is_floating_point()
    return single and any(math.isclose(tensor.numpy().item(), n, rel_tol=1e-3) for n in _OF_GELU)


def lookalike(values: Array, rng: np.random.Generator) -> Array:
    """Random values with about the same mean, spread and range, on which an overflow may depend."""
    if values.dtype.kind in "OSU":
        words = ["".join(map(chr, rng.integers(97, 123, len(text)))) for text in values.flat]
        return np.array(words, object).reshape(values.shape)
    wide = values.astype(np.float64)
    if not (finite := wide[np.isfinite(wide)]).size:
        return values
    figures = finite.mean(), finite.std(), finite.min(), finite.max()
    mean, spread, low, high = map(_two_digits, figures)
    if values.dtype.kind == "b":
        return np.asarray(rng.random(values.shape) < mean)
    if values.dtype.kind in "iu":
        return np.asarray(rng.integers(int(low), int(high), values.shape, values.dtype, True))
    drawn = np.clip(rng.normal(mean, spread, wide.size), low, high)
    # A mask stays one, with its infinities in other places.
    mixed = rng.permutation(np.where(np.isfinite(wide).ravel(), drawn, wide.ravel()))
    return mixed.reshape(values.shape).astype(values.dtype)


def _two_digits(value: float) -> float:
    """Rounded towards zero, so that it gives away no value and stays within the type."""
    if not math.isfinite(value):
        return 0
    return float(Context(2, ROUND_DOWN).create_decimal(f"{value:.6g}"))
