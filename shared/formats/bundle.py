"""A zip file with an engine's plan, its manifest, and the kernels that were compiled for it."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.formats.triton import PlanManifest
from trtq.shared.model.routing import Route, Toolchain, without_suffix
from trtq.shared.values import Value

PLAN, MANIFEST, CACHE = "model.plan", "manifest.json", "runtime.cache"
_BUILD_HERE = "build the model on this kind of GPU"


class Manifest(Value):
    plan: PlanManifest
    toolchain: Toolchain
    needs: Route

    @property
    def requirement(self) -> str:
        return f"{self.toolchain.flavour.replace('_', '-')}=={self.toolchain.version}"

    def check_toolchain(self, installed: Toolchain) -> None:
        later = self.needs.oldest_toolchain and installed.follows(self.toolchain)
        own = installed.version.removesuffix(".0")
        if not (later or self.toolchain.matches(without_suffix(own))):
            raise BadInput(
                f"the engine was built with {self.toolchain.name}, and this is {installed.name}.",
                f"pip install {self.requirement}, or build the model again",
            )

    def check_gpu(self, name: str, capability: str) -> None:
        needs = self.needs
        if (
            needs.gpu_name not in (None, name)
            or capability not in (needs.capabilities or [capability])
            or float(capability) < float(needs.least_capability or 0)
        ):
            wanted = needs.model_copy(update={"on": {}, "code": False, "tensorrt": False})
            problem = (
                f"the engine needs {wanted.describe()}, and this GPU is {name} ({capability})."
            )
            raise BadInput(problem, _BUILD_HERE)


class Bundle(NamedTuple):
    plan: bytes
    manifest: Manifest | None = None
    cache: bytes | None = None


def write_bundle(path: Path, plan: Path, manifest: Manifest, cache: Path | None) -> None:
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as bundle:
        bundle.writestr(MANIFEST, manifest.model_dump_json(indent=1))
        bundle.write(plan, PLAN)
        if cache:
            bundle.write(cache, CACHE)


def read_bundle(name: PathLike) -> Bundle:
    """Takes a bare plan too."""
    with (path := readable(name, "engine")).open("rb") as file:
        start = file.read(4)
    if len(start) < 4 or start[0] == 8:  # An ONNX model starts so.
        raise BadInput(f"'{path}' is not an engine.", "trtq submit MODEL builds one")
    if start != b"PK\x03\x04":
        return Bundle(path.read_bytes())
    try:
        with zipfile.ZipFile(path) as bundle:
            cache = bundle.read(CACHE) if CACHE in bundle.namelist() else None
            manifest = Manifest.model_validate_json(bundle.read(MANIFEST))
            return Bundle(bundle.read(PLAN), manifest, cache)
    except (zipfile.BadZipFile, KeyError, ValidationError):
        problem = f"'{path}' is damaged, or is not an engine's bundle."
        raise BadInput(problem, "trtq download ID --part bundle -o FILE") from None
