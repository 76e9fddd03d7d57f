import base64
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib import format as npy_format
from safetensors.numpy import save

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import numpy_type, read_batch
from trtq.shared.formats.batches import list_batches, read_batches
from trtq.shared.model.tensors import Tensor

VALUES = np.arange(6, dtype="f").reshape(2, 3)


def saved(write, *arguments, **named):
    write(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


def polygraphy(npy):
    return {"x": {"array": base64.b64encode(npy).decode(), "polygraphy_class": "ndarray"}}


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return [batch.arrays for batch in read_batches(Path(name))]


def test_a_folders_batches_come_in_the_order_that_people_count(tmp_path):
    batches = ["1.npy", "Batch1.NPZ", "batch2.npz", "batch2_1.npz", "batch10.safetensors"]
    for name in [*batches, "._batch1.npz", "labels.npy", "meta.json"]:
        Path(name).touch()
    assert list_batches(tmp_path, Path("labels.npy")) == (batches, ["meta.json"])


def test_polygraphys_inputs_are_read_as_one_batch_or_several():
    npy = saved(np.save, VALUES)
    batches = read("in.json", [polygraphy(npy), polygraphy(npy)])
    batches += read("0000000000.json", polygraphy(npy))
    assert [batch["x"].tolist() for batch in batches] == [VALUES.tolist()] * 3


CLAIM = {"descr": "<f4", "fortran_order": False, "shape": (10**11,)}
LIAR = saved(npy_format.write_array_header_1_0, CLAIM) + bytes(64)
HEADER = json.dumps({"x": {"dtype": "F32", "shape": [10**11], "data_offsets": [0, 4 * 10**11]}})


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.npy", LIAR, "claims float32 100000000000, which takes 400,000,000,000 bytes"),
        ("a.npz", zipped(LIAR), "at 'x', its header claims"),
        ("a.json", [polygraphy(LIAR)], "at 'x', its header claims"),
        ("a.safetensors", len(HEADER).to_bytes(8, "little") + HEADER.encode(), "header"),
        ("a.npz", saved(np.savez, x=VALUES)[:-30], "cut short"),
        ("a.npy", b"", "it is empty"),
        ("a.json", [polygraphy(saved(np.save, np.array([{}])))], "Python objects"),
        ("a.json", [{"x": {"tensor": "", "polygraphy_class": "Tensor"}}], "unpickling"),
        ("a.json", {"lst": [], "polygraphy_class": "RunResults"}, "not what --save-inputs writes"),
        ("a.json", {"x": {"array": "PK\x03\x04"}}, "at 'x'.*base64"),
        ("a.json", {"x": VALUES.tolist()}, "no NumPy array"),
    ],
    ids=range(11),
)
def test_a_file_that_lies_or_needs_unpickling_is_refused_unloaded(name, content, problem):
    with pytest.raises(BadInput, match=problem):
        read(name, content)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("batches")


GOOD = [saved(np.save, VALUES), saved(np.savez_compressed, x=VALUES), save({"x": VALUES})]


@given(st.sampled_from(GOOD), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_refused_or_gives_no_more_than_it_holds(folder, good, at, junk):
    at %= len(good)
    with suppress(BadInput):
        [arrays] = read(folder / "a.npz", good[:at] + junk + good[at + len(junk) :])
        assert sum(array.nbytes for array in arrays.values()) <= len(good)


def test_a_cast_that_makes_finite_values_infinite_is_told():
    np.save("a.npy", [1e5, -1e5, np.inf, 1])
    inputs = [Tensor(name="x", dtype="float16", shape=(4,))]
    read_batch(Path("a.npy"), inputs, note=(notes := []).append)
    assert notes == ["In 'a.npy', the cast to float16 made 2 finite values of 'x' infinite."]


def test_bfloat16_that_numpy_saved_as_bare_bytes_keeps_its_values():
    np.save("a.npy", VALUES.astype(numpy_type("bfloat16")))
    batch = read_batch(Path("a.npy"), [Tensor(name="x", dtype="bfloat16", shape=(2, 3))])
    assert batch["x"].astype("f").tolist() == VALUES.tolist()
