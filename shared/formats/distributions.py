"""Reads which TensorRT a folder holds off the names of pip's records, without importing it."""

import re
from pathlib import Path
from typing import NamedTuple

from trtq.shared.model.routing import Toolchain, without_suffix

_RECORD = re.compile(
    r"(?P<flavour>tensorrt(?:_rtx)?)(?:_cu(?P<cuda>\d+))?(?:_bindings)?-(?P<release>\d.*)\.dist-info"
)


class Distribution(NamedTuple):
    toolchain: Toolchain
    release: str
    """The version as pip knows it, with any `.post1`."""
    cuda: int | None
    """The major version of CUDA that it was built for. None if the records do not agree on one."""

    def describe(self) -> str:
        return self.release + (f" for CUDA {self.cuda}" if self.cuda else "")


def distributions_in(folder: Path) -> list[Distribution]:
    """The TensorRTs that are installed in a folder, at most one of each flavour."""
    names = sorted(record.name for record in folder.glob("tensorrt*.dist-info"))
    records = [match for name in names if (match := _RECORD.fullmatch(name))]
    found = []
    for flavour in sorted({record["flavour"] for record in records}):
        if (folder / flavour).is_dir():
            own = [record for record in records if record["flavour"] == flavour]
            release = own[0]["release"]
            builds = {int(record["cuda"]) for record in own if record["cuda"]}
            toolchain = Toolchain(flavour=flavour, version=without_suffix(release))
            cuda = builds.pop() if len(builds) == 1 else None
            found.append(Distribution(toolchain, release, cuda))
    return found
