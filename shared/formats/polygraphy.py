"""The JSON that `polygraphy run --save-inputs` writes.

It is a list of batches, or one batch. A batch maps each input's name to an object whose `array`
is an .npy file in base64. Nested lists of numbers are taken in that object's place too.
"""

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trtq.shared.formats.npy import check_memory, read_npy


def read_json_batches(path: Path) -> Iterator[dict[str, NDArray[Any]]]:
    """Raises ValueError with the reason."""
    check_memory(2 * path.stat().st_size)  # The text and the parsed strings, side by side.
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    batches = document if isinstance(document, list) else [document]
    if not batches or not all(isinstance(batch, dict) for batch in batches):
        raise ValueError("it is not a list of objects that map the inputs' names to arrays")
    for batch in batches:
        if isinstance(kind := batch.get("polygraphy_class"), str):
            raise ValueError(f"it holds Polygraphy's {kind}, not what --save-inputs writes")
        arrays = {}
        for name, value in batch.items():
            try:
                arrays[name] = _array(value)
            except ValueError as error:
                raise ValueError(f"at '{name}', {error}") from None
        yield arrays


def _array(value: object) -> NDArray[Any]:
    if not isinstance(value, dict):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise ValueError("the values are not all numbers")
        return array
    if "tensor" in value:
        raise ValueError("a PyTorch tensor is stored, which only unpickling could read")
    if not isinstance(text := value.get("array"), str):
        raise ValueError("there is no array")
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError(
            "the array is damaged, or from a Polygraphy that wrote no base64"
        ) from None
    return read_npy(io.BytesIO(data), len(data))
