"""What can be shown of `trtq.runtime.load` with no GPU. The rest is in tests/gpu."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from trtq import runtime
from trtq.client import BadInput
from trtq.runtime.dlpack import DeviceView, capsule_of, view_of
from trtq.runtime.signature import Signature
from trtq.shared.formats.arrays import numpy_type
from trtq.shared.formats.bundle import read_bundle, write_bundle
from trtq.shared.model.tensors import Tensor


def test_a_bundle_knows_what_it_needs_and_loading_it_imports_no_queue_or_store(client, cases):
    client.build(cases / "convnet.onnx", name="prod")
    client.download("prod", "prod.zip", part="bundle")
    client.download("prod", "prod.plan")
    plan, manifest, _ = read_bundle("prod.zip")
    assert plan == Path("prod.plan").read_bytes() and manifest.plan.model == "convnet.onnx"
    manifest.check_gpu("NVIDIA H200", "9.0")
    with pytest.raises(BadInput, match=r"compute capability 8.0 or higher.*Tesla T4"):
        manifest.check_gpu("Tesla T4", "7.5")
    with pytest.raises(BadInput, match="no GPU can be used"):
        runtime.load("prod")
    other = manifest.toolchain.model_copy(update={"version": "1.5.0.114"})
    write_bundle("other.zip", "prod.plan", manifest.model_copy(update={"toolchain": other}), None)
    program = """
import sys, trtq.runtime, trtq.runtime.engine, trtq.runtime.batching
try:
    trtq.runtime.load("other.zip")
except Exception as error:
    print(error, [name for name in ("celery", "sqlalchemy", "redis") if name in sys.modules])
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "pip install tensorrt-rtx==1.5.0.114" in said and said.endswith("[]\n")


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "not an engine"), (b"\x08\x0a\x12\x04", "not an engine"), (b"PK\x03\x04cut", "damaged")],
)
def test_a_file_that_is_no_engine_is_refused(content, words):
    Path("file.zip").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        runtime.load("file.zip")


def test_a_wrong_name_type_or_shape_is_named_and_a_right_one_gets_its_profile():
    image = Tensor(name="image", dtype="float32", shape=(None, 3))
    ranges = [{"image": ((low, 3), (high, 3), (high, 3))} for low, high in ((1, 4), (8, 32))]
    signature, floats = Signature.of([image], ranges), {"image": "float32"}
    assert signature.profile_for(floats, {"image": (9, 3)}) == 1
    with pytest.raises(BadInput, match="Did you mean 'image'"):
        signature.check_names({"images": None})
    with pytest.raises(BadInput, match="is float64, and the engine takes float32"):
        signature.profile_for({"image": "float64"}, {"image": (1, 3)})
    with pytest.raises(BadInput, match="image:1x3 to 4x3; or image:8x3 to 32x3"):
        signature.profile_for(floats, {"image": (5, 3)})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_an_array_passes_through_dlpack_and_its_owner_lives_as_long_as_the_capsule(dtype):
    view = DeviceView(0x7F00_0000_0000, (2, 1, 3), numpy_type(dtype))

    class Owner:
        def __dlpack__(self, stream):
            return capsule_of(view, self)

    owner = Owner()
    assert view_of("x", owner) == view
    capsule, alive = owner.__dlpack__(None), weakref.ref(owner)
    del owner
    gc.collect()
    assert alive()
    del capsule
    assert not alive()


def test_what_is_not_on_the_gpu_is_refused():
    for given in ([1, 2], np.ones(2).view(np.ma.MaskedArray)):
        with pytest.raises(BadInput, match="'x' is neither"):
            view_of("x", given)
