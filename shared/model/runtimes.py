"""What can run a model, and what each such runtime needs. The runner holds their code."""

from typing import NamedTuple


class Runtime(NamedTuple):
    name: str
    """As `--runtime` takes it, and as results record it."""
    title: str
    builds_engines: bool
    """It makes an engine from a model first, with a toolchain, and then runs only the engine."""
    on_gpu: bool

    def imitates(self, precision: str | None) -> bool:
        """A CPU computes the narrow floats in FP32, so their times there mean nothing."""
        return not self.on_gpu and precision in ("fp16", "bf16", "fp8")


TENSORRT = Runtime("tensorrt", "TensorRT", builds_engines=True, on_gpu=True)
ONNXRUNTIME = Runtime("onnxruntime", "ONNX Runtime", builds_engines=False, on_gpu=False)
RUNTIMES = {runtime.name: runtime for runtime in (TENSORRT, ONNXRUNTIME)}
