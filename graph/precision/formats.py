"""The number formats that a graph is converted to."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from onnx_ir import DataType

from trtq.shared.formats.arrays import Array


class NumberFormat(NamedTuple):
    name: str
    code: DataType
    schema_type: str
    dtype: type[Any]
    largest: float

    def cast(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype)


FP32 = NumberFormat("fp32", DataType.FLOAT, "tensor(float)", np.float32, 3.4028234e38)
FP16 = NumberFormat("fp16", DataType.FLOAT16, "tensor(float16)", np.float16, 65504)
BF16 = NumberFormat("bf16", DataType.BFLOAT16, "tensor(bfloat16)", ml_dtypes.bfloat16, 3.3895e38)
INT8 = NumberFormat("int8", DataType.INT8, "tensor(int8)", np.int8, 127)
UINT8 = NumberFormat("uint8", DataType.UINT8, "tensor(uint8)", np.uint8, 255)
FP8 = NumberFormat(
    "fp8", DataType.FLOAT8E4M3FN, "tensor(float8e4m3fn)", ml_dtypes.float8_e4m3fn, 448
)
FORMATS = {each.name: each for each in (FP16, BF16, INT8, FP8)}
