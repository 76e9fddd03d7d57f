"""Which drivers, GPUs and opsets a runtime does not work with, and what to do then."""

import shlex
from typing import NamedTuple

from trtq.shared.model.routing import Gpu, Toolchain

OLDEST_DRIVER = {12: 535, 13: 580}
"""For each major version of CUDA that TensorRT is built for, as NVIDIA's prerequisites give it."""
_HOPPER = "9.0"


class Obstacle(NamedTuple):
    cause: str
    hint: str


def old_driver(toolchain: Toolchain, built_for: int, driver: tuple[int, int]) -> Obstacle | None:
    """`built_for` is the toolchain's major version of CUDA, and `driver` the newest that can run."""
    major, minor = driver
    if major >= built_for:
        return None
    oldest = OLDEST_DRIVER.get(built_for)
    cause = (
        f"{toolchain.name} is built for CUDA {built_for}, which needs "
        f"{f'driver {oldest} or later' if oldest else 'a newer driver'}, and this host's driver "
        f"goes up to CUDA {major}.{minor}"
    )
    if major not in OLDEST_DRIVER:
        least = oldest or max(OLDEST_DRIVER.values())
        return Obstacle(cause, f"update the driver to {least} or later")
    extra = "rtx" if toolchain.family == "rtx" else "tensorrt"
    package = f"{toolchain.flavour.replace('_', '-')}-cu{major}=={toolchain.version}"
    return Obstacle(
        cause,
        f"update the driver, or install trtq with its {extra}-cu{major} extra in a new environment; "
        f"if this toolchain was added, remove it and add {package}",
    )


def refuses_gpu(toolchain: Toolchain, gpu: Gpu | None, refit: bool = False) -> Obstacle | None:
    """Why no engine can be built, or with `refit` no refittable one. It only explains a failure.

    Both faults were seen on an H100 and an H200.
    """
    faults = {"1.7": "refuses"} | ({"1.5": "builds no refittable engine on"} if refit else {})
    for version, fault in faults.items():
        if gpu and gpu.compute_capability == _HOPPER and toolchain.matches(f"rtx-{version}"):
            return Obstacle(
                f"TensorRT-RTX {version} {fault} Hopper GPUs (compute capability {_HOPPER})",
                "TensorRT 10 or 11, or TensorRT-RTX 1.4: trtq toolchain add "
                "tensorrt-rtx==1.4.0.76, then --on toolchain=1.4",
            )
    return None


def converting_command(opset: int) -> str:
    code = (
        "import onnx, sys; "
        f"onnx.save(onnx.version_converter.convert_version(onnx.load(sys.argv[1]), {opset}), "
        "sys.argv[2])"
    )
    return f"python -c {shlex.quote(code)} MODEL NEW_MODEL"
