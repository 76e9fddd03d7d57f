"""Changes ONNX models, on onnx-ir. It knows no CUDA, store or job.

`pipeline` lists the passes in their order, and `cutting` takes parts out of a model.
"""

import logging

from trtq.graph.startup import import_onnx_ir

import_onnx_ir()
# What it warns of, such as a tensor that no node writes, ONNX's checker reports as an error.
logging.getLogger("onnx_ir").setLevel(logging.ERROR)
# It warns of each node that it could not fold, and leaves that as it is.
logging.getLogger("onnxscript").setLevel(logging.ERROR)
