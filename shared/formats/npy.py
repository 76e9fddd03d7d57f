"""NumPy's .npy and .npz, with every header checked before memory is taken for its values."""

import math
import os
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from trtq.shared.formats.grammar import format_shape
from trtq.shared.units import format_size

MAGIC = b"\x93NUMPY"


def check_memory(size: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size > memory:
        raise ValueError(
            f"it takes {format_size(size)}, and this host has {format_size(memory)} of memory"
        )


def check_header(file: IO[bytes], size: int) -> None:
    """Raises ValueError unless the file's `size` bytes hold the values that its header claims."""
    try:
        if npy_format.read_magic(file) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(file)
        if not dtype.itemsize or any(not 0 <= extent < 2**63 for extent in shape):
            raise ValueError
    except (ValueError, TypeError, IndexError, SyntaxError, TokenError, RecursionError):
        raise ValueError("it is not an array, or its header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    claimed, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if claimed > held:
        raise ValueError(
            f"its header claims {dtype} {format_shape(shape)}, which takes {claimed:,} bytes, and "
            f"only {held:,} follow"
        )


def read_npy(file: IO[bytes], size: int) -> NDArray[Any]:
    check_header(file, size)
    check_memory(size)
    file.seek(0)
    return npy_format.read_array(file, allow_pickle=False)


def map_npy(path: Path) -> NDArray[Any]:
    """Leaves the values on the disk until they are used."""
    with path.open("rb") as file:
        check_header(file, path.stat().st_size)
    array: NDArray[Any] = np.load(path, mmap_mode="r")
    return array


def read_npz(file: IO[bytes]) -> dict[str, NDArray[Any]]:
    arrays = {}
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            check_memory(sum(member.file_size for member in members))
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as values:
                    try:
                        arrays[name] = read_npy(values, member.file_size)
                    except ValueError as error:
                        raise ValueError(f"at '{name}', {error}") from None
    # RuntimeError is for a password or an unknown compression, OSError for a wrong offset.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None
    return arrays
