"""Small models that a conversion can break, and models that are refused for an obscure reason."""

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper

from support.models import const, model, node, value


def floats(name, *shape):
    return value(name, T.FLOAT, shape)


def normal(name, *shape, size=0.25, seed=0):
    return const(name, np.random.default_rng([seed, *shape]).normal(0, size, shape))


def save(proto, name="model.onnx"):
    onnx.save(proto, name)
    return name


def batches_for(proto, count=3, size=1.0):
    """Like the inputs that trtq generates. A dynamic axis has size 4."""
    rng, weights = np.random.default_rng(9), {weight.name for weight in proto.graph.initializer}

    def values(tensor):
        shape = [axis.dim_value or 4 for axis in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return (rng.uniform(-size, size, shape) if dtype.kind == "f" else np.ones(shape)).astype(
            dtype
        )

    inputs = [each for each in proto.graph.input if each.name not in weights]
    return [{each.name: values(each.type.tensor_type) for each in inputs} for _ in range(count)]


def calibration_for(proto, folder, count=3, size=1.0):
    folder.mkdir(exist_ok=True)
    for index, batch in enumerate(batches_for(proto, count, size)):
        np.savez(folder / f"{index}.npz", **batch)
    return folder


def mlp(seed=0, size=0.25, opset=17, ir=8):
    nodes = [
        node("MatMul", ["x", "w1"], ["h"], "first"),
        node("Add", ["h", "b1"], ["biased"], "bias"),
        node("Relu", ["biased"], ["active"], "relu"),
        node("Gemm", ["active", "w2", "b2"], ["y"], "second", transB=1),
    ]
    shapes = {"w1": (64, 128), "b1": (128,), "w2": (32, 128)}
    weights = [normal(name, *shape, size=size, seed=seed) for name, shape in shapes.items()]
    weights.append(normal("b2", 32, size=size**2, seed=seed))
    return model(nodes, [floats("x", 16, 64)], [floats("y", 16, 32)], weights, opset, ir)


def opset_11():
    nodes = [
        node("MatMul", ["x", "w"], ["scores"], "project"),
        node("Unsqueeze", ["scores"], ["deep"], "deepen", axes=[1]),
        node("Softmax", ["deep"], ["y"], "soften", axis=1),
    ]
    x, y = floats("x", "batch", 64), floats("y", "batch", 1, 16)
    return model(nodes, [x], [y], [normal("w", 64, 16, size=0.1)], opset=11, ir=6)


def branch_reads_outside():
    """Both branches call their result `out`, as exporters do."""

    def branch(weight):
        product = node("MatMul", ["active", weight], ["out"], f"times_{weight}")
        return helper.make_graph([product], weight, [], [floats("out", 2, 32)])

    nodes = [
        node("Tanh", ["x"], ["active"], "tanh"),
        node("If", ["flag"], ["y"], "choose", then_branch=branch("u"), else_branch=branch("v")),
    ]
    inputs = [floats("x", 2, 32), value("flag", T.BOOL, [1])]
    weights = [normal("u", 32, 32), normal("v", 32, 32, seed=1)]
    return model(nodes, inputs, [floats("y", 2, 32)], weights)


def resize_thirds():
    """4/3 is 1.333 in FP16, and 24 times that is below 32. The graph computes the scale."""
    nodes = [
        node("Conv", ["x", "w"], ["features"], "conv", pads=[1] * 4),
        node("Div", ["to", "of"], ["scales"], "ratio"),
        node("Resize", ["features", "", "scales"], ["y"], "resize", mode="nearest"),
    ]
    weights = [normal("w", 4, 3, 3, 3), const("to", [1, 1, 4, 4]), const("of", [1, 1, 3, 3])]
    return model(nodes, [floats("x", 1, 3, 24, 24)], [floats("y", 1, 4, "h", "w")], weights)


def resize_by_a_constant():
    proto = resize_thirds()
    scales = const("", [1, 1, 4 / 3, 4 / 3])
    proto.graph.node[1].CopyFrom(node("Constant", [], ["scales"], value=scales))
    del proto.graph.initializer[1:]
    return proto


RMS_NORM = ("square", "mean", "guard", "root", "divide")


def _rms_norm_nodes(source, target):
    return [
        node("Constant", [], ["two"], value_float=2.0),
        node("Constant", [], ["epsilon"], value_float=1e-3),
        node("Pow", [source, "two"], ["squares"], "square"),
        node("ReduceMean", ["squares"], ["power"], "mean", axes=[-1]),
        node("Add", ["power", "epsilon"], ["guarded"], "guard"),
        node("Sqrt", ["guarded"], ["size"], "root"),
        node("Div", [source, "size"], [target], "divide"),
    ]


def _around_a_norm(middle, seed):
    """`h` is near 500, so its squares overflow FP16."""
    nodes = [
        node("MatMul", ["x", "up"], ["h"], "up"),
        *middle,
        node("MatMul", ["unit", "down"], ["y"], "down"),
    ]
    weights = [normal("up", 64, 64, size=100, seed=seed), normal("down", 64, 16, seed=seed)]
    return model(nodes, [floats("x", 4, 64)], [floats("y", 4, 16)], weights)


def rms_norm(seed=0):
    return _around_a_norm(_rms_norm_nodes("h", "unit"), seed)


def rms_norm_in_a_function():
    proto = _around_a_norm([node("Norm", ["h"], ["unit"], "call", domain="local")], 0)
    body = _rms_norm_nodes("a", "b")
    proto.functions.append(
        helper.make_function("local", "Norm", ["a"], ["b"], body, proto.opset_import)
    )
    proto.opset_import.add(domain="local", version=1)
    return proto


def rms_norm_in_a_loop():
    steps = [node("Identity", ["go"], ["again"]), *_rms_norm_nodes("state", "next")]
    body = helper.make_graph(
        steps,
        "body",
        [value("turn", T.INT64, []), value("go", T.BOOL, []), floats("state", 4, 64)],
        [value("again", T.BOOL, []), floats("next", 4, 64)],
    )
    proto = _around_a_norm([node("Loop", ["turns", "yes", "h"], ["unit"], "repeat", body=body)], 0)
    proto.graph.initializer.extend([const("turns", 2, "q"), const("yes", True, "?")])
    return proto


def masked_attention():
    """The mask is built as Hugging Face's exports build it, from the lowest float."""
    nodes = [
        node("Cast", ["mask"], ["ones"], "cast", to=T.FLOAT),
        node("Sub", ["one", "ones"], ["hidden"], "invert"),
        node("Mul", ["hidden", "lowest"], ["penalty"], "penalize"),
        node("MatMul", ["x", "w"], ["q"], "query"),
        node("Transpose", ["x"], ["k"], "keys"),
        node("MatMul", ["q", "k"], ["scores"], "score"),
        node("Add", ["scores", "penalty"], ["masked"], "hide"),
        node("Softmax", ["masked"], ["shares"], "soften"),
        node("MatMul", ["shares", "x"], ["y"], "mix"),
    ]
    weights = [const("one", 1), const("lowest", np.finfo("f").min), normal("w", 32, 32, size=0.05)]
    inputs = [floats("x", 16, 32), value("mask", T.INT64, [16])]
    return model(nodes, inputs, [floats("y", 16, 32)], weights)


def masked_peak(fill=-np.inf, **versions):
    """One value of each row is `fill`. The others reach 300,000 in `loud`, which FP16 cannot hold."""
    nodes = [
        node("MatMul", ["x", "w"], ["h"], "project"),
        node("Add", ["h", "mask"], ["masked"], "hide"),
        node("Mul", ["masked", "gain"], ["loud"], "amplify"),
        node("Softmax", ["loud"], ["y"], "soften"),
    ]
    mask = const("mask", np.where(np.arange(32) == 0, fill, 0))
    weights = [normal("w", 32, 32, size=100), mask, const("gain", 300)]
    return model(nodes, [floats("x", 64, 32)], [floats("y", 64, 32)], weights, **versions)


def far_positions():
    """Rotary angles at positions that no 16-bit type counts exactly."""
    nodes = [
        node("Range", ["start", "end", "step"], ["positions"], "count"),
        node("Cast", ["positions"], ["steps"], "cast", to=T.FLOAT),
        node("Unsqueeze", ["steps", "last"], ["column"], "column"),
        node("MatMul", ["column", "rates"], ["angles"], "turn"),
        node("Sin", ["angles"], ["waves"], "wave"),
        node("Mul", ["x", "waves"], ["y"], "rotate"),
    ]
    numbers = {"start": 5001, "end": 5009, "step": 1, "last": [1]}
    weights = [const(name, number, "q") for name, number in numbers.items()]
    weights.append(const("rates", [0.5 ** np.arange(8)]))
    return model(nodes, [floats("x", 8, 8)], [floats("y", 8, 8)], weights)


def noise():
    nodes = [
        node("MatMul", ["x", "w"], ["mean"], "project"),
        node("RandomNormalLike", ["mean"], ["chance"], "draw", dtype=T.FLOAT),
        node("Add", ["mean", "chance"], ["y"], "add"),
    ]
    return model(nodes, [floats("x", 2, 32)], [floats("y", 2, 32)], [normal("w", 32, 32)])


def growing_cache():
    nodes = [
        node("Concat", ["past", "new"], ["present"], "append", axis=1),
        node("Mul", ["present", "keep"], ["y"], "forget"),
    ]
    inputs = [floats("past", 1, "past_length", 8), floats("new", 1, 1, 8)]
    inputs.append(floats("keep", 1, "past_length + 1", 1))
    return model(nodes, inputs, [floats("y", 1, "past_length + 1", 8)])


def dynamically_quantized():
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["bytes", "scale", "zero"], "quantize"),
        node("MatMulInteger", ["bytes", "w", "zero"], ["sums"], "multiply"),
        node("Cast", ["sums"], ["unscaled"], "widen", to=T.FLOAT),
        node("Mul", ["unscaled", "scale"], ["y"], "rescale"),
    ]
    return model(nodes, [floats("x", 2, 8)], [floats("y", 2, 4)], [const("w", np.eye(8, 4), "b")])


def slice_with_axes_given():
    nodes = [node("Slice", ["x", "starts", "ends", "axes"], ["y"], "cut")]
    inputs = [floats("x", 4, 6), value("axes", T.INT64, [1])]
    weights = [const("starts", [1], "q"), const("ends", [3], "q")]
    return model(nodes, inputs, [floats("y", "rows", "columns")], weights)


def loop_with_count_given(stacking):
    steps = [node("Identity", ["go"], ["again"]), node("Tanh", ["state"], ["next"])]
    steps += [node("Neg", ["state"], ["each"])] * stacking
    body = helper.make_graph(
        steps,
        "body",
        [value("turn", T.INT64, []), value("go", T.BOOL, []), floats("state", 4)],
        [value("again", T.BOOL, []), floats("next", 4), *[floats("each", 4)] * stacking],
    )
    outputs = [floats("y", 4), *[floats("all", "turns", 4)] * stacking]
    loop = node("Loop", ["count", "yes", "x"], [each.name for each in outputs], body=body)
    inputs = [floats("x", 4), value("count", T.INT64, [])]
    return model([loop], inputs, outputs, [const("yes", True, "?")])


def doubling(dtype=T.FLOAT, **versions):
    nodes = [node("Add", ["x", "x"], ["y"], "double")]
    return model(nodes, [value("x", dtype, [2, 4])], [value("y", dtype, [2, 4])], **versions)
