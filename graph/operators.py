"""What passes know about ONNX's operators, beyond what their schemas say."""

import onnx_ir as ir

PRODUCTS = frozenset({"Gemm", "MatMul"})
WEIGHTED = PRODUCTS | {"Conv", "ConvTranspose"}
"""Those that can be quantized."""
HEAVY = WEIGHTED | {"Attention", "DeformConv", "Einsum", "GRU", "LSTM", "RNN"}
"""Those whose time a narrow type saves."""

MOVING = frozenset({
    "Cast", "CastLike", "CenterCropPad", "Compress", "Concat", "ConstantOfShape", "DepthToSpace",
    "Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad",
    "Reshape", "ReverseSequence", "Scatter", "ScatterElements", "ScatterND", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "TensorScatter", "Tile", "TopK", "Transpose", "Trilu",
    "Unsqueeze", "Where",
})  # fmt: skip
"""Those that copy or select values, and compute none."""
QUANTIZING = frozenset({"DequantizeLinear", "QuantizeLinear"})
ELEMENTWISE = frozenset({
    "Abs", "Add", "And", "Ceil", "Celu", "Clip", "Cos", "Div", "Elu", "Equal", "Erf", "Exp", "Floor",
    "Gelu", "Greater", "GreaterOrEqual", "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu",
    "Less", "LessOrEqual", "Log", "Max", "Mean", "Min", "Mish", "Mod", "Mul", "Neg", "Not", "Or",
    "Pow", "PRelu", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Softplus",
    "Softsign", "Sqrt", "Sub", "Sum", "Swish", "Tanh", "Where", "Xor",
})  # fmt: skip
SUMMARIZING = frozenset({
    "ArgMax", "ArgMin", "AveragePool", "CumSum", "GlobalAveragePool", "GlobalMaxPool", "LogSoftmax",
    "MaxPool", "Resize", "RotaryEmbedding", "Softmax",
})  # fmt: skip
"""Those that compute each result from several values, at a small cost for each."""
MEASURING = frozenset({"Shape", "Size"})
"""Those that read a tensor's shape, and not its values."""
CONTROL = frozenset({"If", "Loop", "Scan"})

RANDOM = frozenset({
    "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
    "RandomUniformLike",
})  # fmt: skip
REDUCING = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"})
SUMS_SQUARES = frozenset({"GlobalLpPool", "LpPool", "ReduceL2", "ReduceSumSquare"})
SQUARING_NORMS = frozenset(
    {"LpNormalization", "LRN", "MeanVarianceNormalization", "RMSNormalization"}
)
"""TensorRT builds these from plain layers. Its layer, group and instance norms sum in FP32."""
ARITHMETIC = frozenset({
    "Abs", "Add", "Clip", "Div", "Max", "Mean", "Min", "Mul", "Neg", "Reciprocal", "ReduceMax",
    "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Sqrt", "Sub", "Sum",
})  # fmt: skip
"""Those whose result may be as large or as small as an argument."""

EXACT_ARGUMENTS = {"Dropout": (1,), "OneHot": (0, 1), "Resize": (1, 2), "Upsample": (1,)}
"""Arguments that stay FP32 while the node's data narrows."""
COORDINATES = {
    "BitCast": (0,),
    "Cos": (0,),
    "GridSample": (1,),
    "MaxRoiPool": (1,),
    "NonMaxSuppression": (3, 4),
    "Range": (0, 1, 2),
    "RoiAlign": (1,),
    "Sin": (0,),
    "Tan": (0,),
}
"""Arguments that are positions, angles or thresholds. The whole node stays FP32 for their sake."""

STAY_WIDE = {
    "fp16": frozenset({"Celu", "CumSum", "EyeLike"}),
    "bf16": frozenset(
        {"Celu", "ConvTranspose", "CumSum", "DeformConv", "EyeLike", "HardSwish", "Mish", "NonZero"}
    ),
}
"""ONNX allows the type for these, but a running sum stalls in it or TensorRT lacks the layer."""


def parser_adds_fp32(node: ir.Node) -> bool:
    """TensorRT's parser gives these forms an FP32 constant of its own, whatever their type."""
    if node.op_type == "Gemm":
        return any(node.attributes.get_float(name, 1) != 1 for name in ("alpha", "beta"))
    if node.op_type not in ("GRU", "LSTM", "RNN"):
        return False
    lengths, first_state = [*node.inputs, None, None, None][4:6]
    return bool(lengths) or (not first_state and node.op_type != "LSTM")
