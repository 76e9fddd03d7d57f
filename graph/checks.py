"""Checks that a changed model is valid, and that its outputs have the original's types and shapes."""

from collections.abc import Collection, Mapping

from onnx import ModelProto, TensorProto, checker, shape_inference

from trtq.graph.draft import Recipe
from trtq.graph.errors import ConversionFault
from trtq.graph.inference import with_input_shapes
from trtq.shared.formats.grammar import Shape, format_shape

Signature = dict[str, tuple[int, tuple[int | None, ...] | None]]
"""For each output, the type and shape that the nodes give it, as far as ONNX can infer them."""


def check(original: ModelProto, result: ModelProto, recipe: Recipe) -> str | None:
    """If ONNX's checker rejects both, it returns the complaint about the original."""
    unchecked = None
    if (complaint := complaint_about(result)) and not (unchecked := complaint_about(original)):
        raise ConversionFault(f"the result is not valid ONNX: {complaint}")
    before, after = (_signature(model, recipe.shapes) for model in (original, result))
    _require_same(before, after, recipe.converted_io)
    return unchecked


def complaint_about(model: ModelProto) -> str | None:
    """What ONNX's checker finds wrong."""
    bare = with_input_shapes(model, {})
    tensors = [
        out.type.tensor_type for out in bare.graph.output if out.type.HasField("tensor_type")
    ]
    try:
        for tensor in tensors:
            tensor.ClearField("shape")
        shape_inference.infer_shapes(bare, check_type=True, strict_mode=True)
        for tensor in tensors:
            tensor.shape.SetInParent()  # The checker wants an output to state a shape, and takes any.
        checker.check_model(bare)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        return " ".join(str(error).split())[:400]
    return None


def _signature(model: ModelProto, shapes: Mapping[str, Shape]) -> Signature:
    bare = with_input_shapes(model, shapes)
    for output in bare.graph.output:
        output.ClearField("type")
    found: Signature = {}
    for output in shape_inference.infer_shapes(bare, data_prop=True).graph.output:
        tensor = output.type.tensor_type
        sizes = tuple(d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim)
        found[output.name] = tensor.elem_type, sizes if tensor.HasField("shape") else None
    return found


def _require_same(before: Signature, after: Signature, converted: Collection[str]) -> None:
    if list(before) != list(after):
        raise ConversionFault(f"the outputs changed from {list(before)} to {list(after)}")
    for name, (old_type, old) in before.items():
        new_type, new = after[name]
        if old_type and new_type and old_type != new_type and name not in converted:
            was, now = (TensorProto.DataType.Name(code) for code in (old_type, new_type))
            raise ConversionFault(f"the type of output '{name}' changed from {was} to {now}")
        if old is None or new is None:
            continue
        pairs = zip(old, new, strict=False)
        if len(old) != len(new) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ConversionFault(
                f"the shape of output '{name}' changed from {format_shape(old)} to "
                f"{format_shape(new)}"
            )
