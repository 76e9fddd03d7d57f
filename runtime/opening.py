"""Finds an engine's files, and a TensorRT that can load them."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from trtq.runtime.library import Library
from trtq.shared.errors import BadInput, JobFailure
from trtq.shared.files import PathLike
from trtq.shared.formats.bundle import Bundle, Manifest, read_bundle
from trtq.shared.model.names import NameQuery, is_id
from trtq.shared.model.routing import Toolchain, without_suffix

if TYPE_CHECKING:
    from trtq.runtime.engine import CallableEngine

_FLAVOURS = ("tensorrt", "tensorrt_rtx")


def open_engine(
    source: PathLike, instances: int, max_graphs: int, allow_code: bool
) -> "CallableEngine":
    if min(instances, max_graphs) < 1:
        raise BadInput("instances and max_graphs must be at least 1.", "leave them out")
    bundle = _read(source)
    library = library_for(bundle.manifest)
    try:
        from trtq.runtime import cuda

        gpu, capability = cuda.describe_gpu()
    except (ImportError, RuntimeError, JobFailure) as error:
        problem = f"no GPU can be used: {str(error).splitlines()[0]}"
        raise BadInput(problem, "trtq doctor checks the driver and cuda-python") from None
    if bundle.manifest:
        bundle.manifest.check_gpu(gpu, capability)
    try:
        return _started(library, bundle, instances, max_graphs, allow_code)
    except JobFailure as failure:
        if failure.kind != "cache_rejected":
            raise
    warnings.warn("The bundle's kernels do not fit here, and are compiled anew.", stacklevel=3)
    return _started(library, bundle._replace(cache=None), instances, max_graphs, allow_code)


def _read(source: PathLike) -> Bundle:
    text = os.fspath(source)
    may_be_stored = isinstance(source, str) and (is_id(text) or NameQuery.parse(text))
    if Path(text).expanduser().exists() or not may_be_stored or text.endswith((".plan", ".zip")):
        return read_bundle(source)
    from trtq.client import Client

    with Client() as client, TemporaryDirectory() as folder:
        client.download(text, path := Path(folder, "bundle.zip"), part="bundle")
        return read_bundle(path)


def library_for(manifest: Manifest | None) -> Library:
    wanted = [manifest.toolchain.flavour] if manifest else _FLAVOURS
    if len(installed := [name for name in wanted if find_spec(name)]) > 1:
        raise BadInput(
            "both TensorRT and TensorRT-RTX are installed, and a plan does not say which it needs.",
            "trtq download ID --part bundle -o FILE, and load that",
        )
    if not installed:
        needed = manifest.requirement if manifest else "'trtq[tensorrt]'"
        raise BadInput("the engine's TensorRT is not installed.", f"pip install {needed}")
    trt = import_module(installed[0])
    toolchain = Toolchain(flavour=installed[0], version=without_suffix(trt.__version__))
    if manifest:
        manifest.check_toolchain(toolchain)
    return Library(trt, toolchain)


def _started(
    library: Library, bundle: Bundle, instances: int, max_graphs: int, allow_code: bool
) -> "CallableEngine":
    from trtq.runtime import cuda
    from trtq.runtime.engine import CallableEngine
    from trtq.runtime.loaded import LoadedEngine

    cache = bundle.cache
    with cuda.InContext():
        loaded = LoadedEngine(library, bundle.plan, (lambda: cache) if cache else None, allow_code)
        loaded.refuse_missing_weights()
        engine = CallableEngine(loaded, instances, max_graphs, bundle.manifest)
    engine.prepare(engine.tuned_feed())
    return engine
