"""Tensors' values: read from users' files, generated from a seed, and packed as a runtime holds them."""

import hashlib
import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import Shape, format_shape
from trtq.shared.formats.npy import MAGIC, check_memory, read_npy, read_npz
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.text import counted, quoted

Array = NDArray[Any]

# The format keeps the key `__metadata__` for itself, so such a name is stored with one more prime.
_RESERVED = re.compile("__metadata__'*")
_FOUR_BITS = ("int4", "uint4", "float4_e2m1fn")
"""NumPy holds these one to a byte, and ONNX Runtime and TensorRT two to a byte."""


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16 and FP8, and takes over 0.5 s.
    if name not in np.sctypeDict:
        raise BadInput(f"trtq cannot feed a tensor of type {name}.", "change the model's inputs")
    return np.dtype(name)


def read_arrays(path: Path, shown_as: str = "") -> dict[str, Array]:
    """Reads .npz, .safetensors or .npy by content. A bare array has the name ''."""
    try:
        with path.open("rb") as file:
            head = file.read(9)
            file.seek(0)
            if head.startswith(MAGIC):
                return {"": read_npy(file, path.stat().st_size)}
            if head.startswith(b"PK") and head[8:] != b"{":
                return read_npz(file)
        if head[8:] == b"{":
            check_memory(path.stat().st_size)
            # The library checks the header against the file's size before it reads a value.
            with suppress(TypeError, AttributeError):
                return with_true_names(load_file(path))
            numpy_type("bfloat16")  # It holds a type that NumPy has yet to learn.
            return with_true_names(load_file(path))
        reason = "it is none of those" if head else "it is empty"
    except (ValueError, SafetensorError, TypeError, AttributeError) as error:
        reason = str(error)
    except MemoryError:
        reason = "it does not fit in memory"
    raise BadInput(
        f"cannot read '{shown_as or path}' as .npz, .npy or .safetensors: {reason}.",
        "save plain arrays with numpy.savez(FILE, NAME=ARRAY)",
    )


def with_true_names(stored: Mapping[str, Array]) -> dict[str, Array]:
    """Undoes what `encode_arrays` does to a name that .safetensors reserves."""
    return {name[:-1] if _RESERVED.fullmatch(name) else name: a for name, a in stored.items()}


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    path.write_bytes(encode_arrays(arrays))


def encode_arrays(arrays: Mapping[str, Array]) -> bytes:
    """As .safetensors, where a name is only ever a key. Types that NumPy lacks become float32."""
    plain = {
        name + "'" * bool(_RESERVED.fullmatch(name)): np.array(
            array, None if array.dtype.isbuiltin == 1 else np.float32, order="C", copy=None
        )
        for name, array in arrays.items()
    }
    return save(plain)


def read_batch(
    path: Path,
    inputs: Sequence[Tensor],
    shown_as: str = "",
    note: Callable[[str], None] | None = None,
) -> dict[str, Array]:
    """A value for every input, in the input's type."""
    return as_batch(read_arrays(path, shown_as), inputs, shown_as or path.name, note)


def as_batch(
    arrays: Mapping[str, Array],
    inputs: Sequence[Tensor],
    file: str,
    note: Callable[[str], None] | None = None,
    any_rows: bool = False,
) -> dict[str, Array]:
    """With `any_rows`, the first axis may have another size than the model fixes."""
    names = [tensor.name for tensor in inputs]
    hint = f"give an array for each input, by name, as numpy.savez does: {describe(inputs)}"
    if len(inputs) == 1 and list(arrays) in ([""], ["arr_0"]):
        arrays = {inputs[0].name: next(iter(arrays.values()))}
    for name in arrays:
        if name not in names:
            what = f"'{name}', which is not an input" if name else "one unnamed array"
            raise BadInput(f"'{file}' holds {what}.{suggest(name, names)}", hint)
    if missing := [name for name in names if name not in arrays]:
        raise BadInput(f"'{file}' has no values for {quoted(missing)}.", hint)
    batch = {t.name: _conform(arrays[t.name], t, file, any_rows) for t in inputs}
    for name, cast in batch.items():
        if note and (lost := overflowed(arrays[name], cast)):
            note(
                f"In '{file}', the cast to {cast.dtype} made {counted(lost, 'finite value')} of "
                f"'{name}' {'infinite' if np.isinf(cast).any() else 'NaN'}."
            )
    return batch


def overflowed(array: Array, cast: Array) -> int:
    """How many finite values are not finite after the cast."""
    if cast.dtype == array.dtype or array.dtype.type is np.void:
        return 0
    return int(np.count_nonzero(np.isfinite(array) & ~np.isfinite(cast)))


def _conform(array: Array, tensor: Tensor, file: str, any_rows: bool) -> Array:
    """Casts between floats, as NumPy's default float64 needs, and otherwise only without loss."""
    dtype, first = numpy_type(tensor.dtype), int(any_rows and not tensor.holds_shape)
    fits = array.ndim == len(tensor.shape) and all(
        size == extent or not isinstance(extent, int)
        for size, extent in zip(array.shape[first:], tensor.shape[first:], strict=True)
    )
    if dtype.isbuiltin != 1 and array.dtype == np.dtype((np.void, dtype.itemsize)):
        array = array.view(dtype)  # numpy.save writes bfloat16 and FP8 as bare bytes.
    if fits and array.dtype.kind not in "OSUMmc" and array.dtype.type is not np.void:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype, order="C", copy=False)
        if "float" in tensor.dtype or np.array_equal(cast, array):
            return cast
    raise BadInput(
        f"'{file}' gives {array.dtype} {format_shape(array.shape)} for {describe([tensor])}.",
        "save it with that type and shape",
    )


def all_shapes(batch: Mapping[str, Array], inputs: Sequence[Tensor]) -> dict[str, Shape]:
    """Every input's extents, or its values where those are a shape."""
    return {
        t.name: tuple(batch[t.name].ravel().tolist()) if t.holds_shape else batch[t.name].shape
        for t in inputs
    }


def shapes_of(batch: Mapping[str, Array], inputs: Sequence[Tensor]) -> dict[str, Shape]:
    """What --shapes would say of the dynamic inputs."""
    return all_shapes(batch, [tensor for tensor in inputs if tensor.dynamic])


def check_raw_size(size: int, tensor: Tensor, shape: Shape) -> None:
    if size != (needed := math.prod(shape) * numpy_type(tensor.dtype).itemsize):
        raise BadInput(
            f"the file for '{tensor.name}' holds {size:,} bytes, and {tensor.dtype} "
            f"{format_shape(shape)} takes {needed:,}.",
            "write it with array.tofile(FILE), in that type and shape",
        )


def unmasked_value(name: str) -> int | None:
    """What hides nothing: 1 in `attention_mask`, 0 in `padding_mask`. None for other inputs."""
    return int("pad" not in name.lower()) if "mask" in name.lower() else None


def generate(tensor: Tensor, shape: Shape, seed: int) -> Array:
    """The values depend on the seed and the tensor alone, not on the other inputs."""
    dtype = numpy_type(tensor.dtype)
    if tensor.holds_shape:
        return np.array(shape, dtype).reshape(tensor.fixed_shape)
    rng = np.random.default_rng([seed, zlib.crc32(tensor.name.encode())])
    if (unmasked := unmasked_value(tensor.name)) is not None and tensor.index_limit is None:
        # A random mask can hide a whole row, and attention over nothing is NaN.
        return np.full(shape, unmasked, dtype)
    if "float" in tensor.dtype:
        return np.asarray(rng.random(shape, np.float32) * 2 - 1).astype(dtype, copy=False)
    limit = 2
    if dtype.kind in "iu":
        usual = 256 if dtype.itemsize == 1 else 2
        limit = min(tensor.index_limit or usual, np.iinfo(dtype).max + 1)
    values = np.asarray(rng.integers(0, limit, shape)).astype(dtype)
    if values.size and not values.any():
        values.flat[-1] = limit - 1
    return values


def filled(tensor: Tensor, shape: Shape, numbers: str) -> Array:
    """`numbers` is one for all, or one for each place on the last axis, as in `0.667/1/0.8`."""
    values = np.array(numbers.split("/"), np.float64)
    with np.errstate(all="ignore"):
        cast = values.astype(numpy_type(tensor.dtype))
    exact = "float" in tensor.dtype or np.array_equal(cast, values)
    if not exact or (len(values) > 1 and shape[-1:] != values.shape):
        raise BadInput(
            f"{numbers.replace('/', ',')} cannot fill {describe([tensor])}.",
            "give one number of that type, or one for each place on the last axis",
        )
    return np.resize(cast, shape)


def generate_batch(
    inputs: Sequence[Tensor], shapes: Mapping[str, Shape], seed: int, given: Mapping[str, str]
) -> dict[str, Array]:
    """`given` is what --input-values says."""
    return {
        t.name: filled(t, shapes[t.name], given[t.name])
        if t.name in given
        else generate(t, shapes[t.name], seed)
        for t in inputs
    }


def digest_of(batch: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(batch):
        digest.update(f"{name}:{batch[name].dtype}:{batch[name].shape}".encode())
        digest.update(batch[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]


def stored_size(count: int, dtype: np.dtype[Any]) -> int:
    """The bytes that a runtime needs for that many elements."""
    return (count + 1) // 2 if dtype.name in _FOUR_BITS else count * dtype.itemsize


def pack(values: Array) -> Array:
    """The bytes of the values as a runtime holds them. The first of two is in the low half."""
    data = np.ravel(values).view(np.uint8)
    if values.dtype.name not in _FOUR_BITS:
        return data
    halves = np.pad(data & 15, (0, data.size % 2))
    packed: Array = halves[::2] | halves[1::2] << 4
    return packed


def unpack(data: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A copy of the values in these bytes."""
    if dtype.name in _FOUR_BITS:
        data = np.stack([data & 15, data >> 4], axis=-1).ravel()[: math.prod(shape)]
    return data.view(dtype).reshape(shape).copy()
