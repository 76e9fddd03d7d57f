"""An imported TensorRT, and the errors that it logs."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from trtq.shared.errors import JobFailure
from trtq.shared.model.compatibility import OLDEST_DRIVER
from trtq.shared.model.complaints import Refused, from_tensorrt, plainly
from trtq.shared.model.routing import Toolchain

DTYPES = {
    "FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "INT8": "int8", "INT32": "int32",
    "INT64": "int64", "BOOL": "bool", "UINT8": "uint8", "FP8": "float8_e4m3fn", "INT4": "int4",
    "FP4": "float4_e2m1fn", "E8M0": "float8_e8m0fnu",
}  # fmt: skip
# With no driver, TensorRT-RTX follows each real error with these.
_NOISE = re.compile("catchCudaError|Thread context has not been set")
# Some of TensorRT's messages give only the number of CUDA's error.
OUT_OF_MEMORY = re.compile(r"out.?of.?memory|(CUDA|failure with) error:? 2\b", re.IGNORECASE)


class Library:
    def __init__(self, trt: Any, toolchain: Toolchain) -> None:
        self.trt, self.toolchain = trt, toolchain
        self.errors: list[str] = []
        self.muted = False
        self.logger = implement(trt.ILogger, log=self._log)

    def _log(self, severity: Any, message: str) -> None:
        if not (self.muted or _NOISE.search(message)):
            self.heard(severity.name, message)

    def heard(self, severity: str, message: str) -> None:
        if severity.endswith("ERROR"):
            self.errors.append(message.strip())

    def new_runtime(self, allow_code: bool) -> Any:
        runtime = create(self.trt.Runtime, self.logger, self.errors)
        self.load_plugins(runtime)
        if allow_code:
            runtime.engine_host_code_allowed = True
        return runtime

    def load_plugins(self, owner: Any) -> None:
        """`owner` is the builder or the runtime, whose registry the plugins join."""
        if hasattr(self.trt, "init_libnvinfer_plugins"):
            self.trt.init_libnvinfer_plugins(self.logger, "")

    def failure(self, kind: str, what: str, hint: str) -> JobFailure:
        """An error that carries what TensorRT logged, since its calls only return None or False."""
        said = " ".join(dict.fromkeys(map(plainly, self.errors)))[:1500]
        if any(map(OUT_OF_MEMORY.search, self.errors)):
            kind, hint = "out_of_memory", "use smaller shapes, or a larger GPU"
        failure = JobFailure(kind, f"{what}: {said}" if said else f"{what}.", hint)
        return Refused(failure, from_tensorrt(self.errors))

    def rejection(self, what: str) -> JobFailure:
        hint = "use the TensorRT version and the GPU that it was built for"
        return self.failure("engine_rejected", what, hint)


def implement(interface: Any, **methods: Callable[..., object]) -> Any:
    """An object of one of TensorRT's callback interfaces, with these functions as its methods."""
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type(f"Own{interface.__name__}", (interface,), members)()


def create(factory: Any, logger: Any, errors: Sequence[str]) -> Any:
    """A builder or a runtime. `errors` is where the logger puts them."""
    before = len(errors)
    try:
        return factory(logger)
    except TypeError:  # "factory function returned nullptr": the reason is only logged.
        said = " ".join(" ".join(errors[before:]).split())[:600].rstrip(".")
        what = factory.__name__.lower()
        message = f"TensorRT cannot create a {what}: {said or 'it gave no reason'}."
        if OUT_OF_MEMORY.search(said):
            hint = "nvidia-smi, on that worker, shows what holds the GPU's memory"
            raise JobFailure("out_of_memory", message, hint) from None
        raise JobFailure(
            "toolchain",
            message,
            f"nvidia-smi, on that worker: the tensorrt extra needs driver {OLDEST_DRIVER[13]} or "
            f"later, and tensorrt-cu12 needs {OLDEST_DRIVER[12]}",
        ) from None
