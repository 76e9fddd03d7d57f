"""Tries the GPU, or one runtime, with no job. If that fails, it prints the cause and a hint as JSON.

python -m trtq.workers.runner.probe gpu
python -m trtq.workers.runner.probe devices
python -m trtq.workers.runner.probe PACKAGE [VERSION]
"""

import json
import os
import sys
from importlib import import_module
from typing import Any

from trtq.runtime.library import create, implement
from trtq.shared.errors import TrtqError
from trtq.shared.model.routing import Toolchain
from trtq.workers.runner.tensorrt.loading import device_uuids, import_toolchain


def _try_toolchain(toolchain: Toolchain) -> None:
    on_gpu = bool(os.environ["CUDA_VISIBLE_DEVICES"])
    trt = import_toolchain(toolchain, on_gpu)
    errors: list[str] = []

    def log(severity: Any, message: str) -> None:
        if severity.name.endswith("ERROR"):
            errors.append(message)

    # Only this loads the builder's libraries.
    if on_gpu or toolchain.family == "rtx":
        create(trt.Builder, implement(trt.ILogger, log=log), errors)


def _try(subject: str, version: str | None = None) -> None:
    if subject == "gpu":
        from trtq.runtime import cuda

        cuda.start()
    elif subject == "devices":
        print(*device_uuids())
    elif version is None:
        import_module(subject)
    else:
        _try_toolchain(Toolchain(flavour=subject, version=version))


if __name__ == "__main__":
    try:
        _try(*sys.argv[1:])
    except TrtqError as error:
        sys.exit(json.dumps([error.message, error.hint]))
