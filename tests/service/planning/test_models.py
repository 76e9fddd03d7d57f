"""Models as people keep them."""

import os
import shutil
from pathlib import Path

import onnx
import pytest

from support.models import T, light, model, node, save_external, value
from support.processes import COMMAND, peak_mib
from trtq.client import BadInput, Client
from trtq.service.planning.models import open_model


def opened(path):
    return open_model(path, 1 << 30)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("truncated.onnx", "cut short"),
        ("empty.onnx", "is empty"),
        ("lfs_pointer.onnx", "a Git LFS pointer"),
        ("checkpoint.onnx", "PyTorch checkpoint"),
        ("external_missing/model.onnx", "'absent.bin'"),
        ("external_outside/model.onnx", "'../external/weights.bin', which is outside its folder"),
        ("external", "is a folder"),
        ("absent.onnx", "No such file"),
    ],
)
def test_what_is_not_a_whole_model_is_refused_and_nothing_is_stored(
    client, cases, home, name, problem
):
    with pytest.raises(BadInput, match=problem):
        client.submit(cases / name)
    assert client.jobs() == [] and not (home / "artifacts").exists()


@pytest.mark.parametrize("location", ["/etc/hostname", "a/../../x", "..\\x", "", "link"])
def test_no_location_leads_out_of_the_models_folder(tmp_path, location):
    save_external(tmp_path / "m", 0, location)
    (tmp_path / "private").write_bytes(b"x" * 8192)
    (tmp_path / "m/link").symlink_to(tmp_path / "private")
    with pytest.raises(BadInput, match="outside its folder"):
        opened(tmp_path / "m/model.onnx")


def test_weights_that_are_only_a_pointer_are_refused(cases):
    shutil.copytree(cases / "external", "m")
    shutil.copy(cases / "lfs_pointer.onnx", "m/weights.bin")
    with pytest.raises(BadInput, match="Git LFS pointer"):
        opened("m/model.onnx")


def test_a_model_over_a_limit_is_refused_before_it_is_read(cases, monkeypatch):
    shutil.copy(cases / "linear.onnx", "huge.onnx")
    os.truncate("huge.onnx", 3 << 30)
    with pytest.raises(BadInput, match="may hold 2 GiB"):
        opened("huge.onnx")
    monkeypatch.setenv("TRTQ_MAX_MODEL_SIZE", "4K")
    with Client() as client, pytest.raises(BadInput, match=r"over the limit of 4\.0 KiB"):
        client.build(cases / "external/model.onnx")


def test_a_model_in_a_hubs_cache_is_the_same_model_under_any_name(client, cases):
    blobs, snapshot = Path("hub/blobs"), Path("hub/snapshots/ab12/é 'x' $(y); %s")
    for folder in (blobs, snapshot):
        folder.mkdir(parents=True)
    odd_name = os.fsdecode(b"-caf\xe9 [bold]\x1b.ONNX")
    for blob, source, name in (
        ("1f", "model.onnx", odd_name),
        ("2e", "weights.bin", "weights.bin"),
    ):
        shutil.copy(cases / "external" / source, blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    from_hub = client.build(snapshot / odd_name)
    plain = client.build(cases / "external/model.onnx")
    assert from_hub.name == "-caf\\udce9 [bold]\\x1b.ONNX"
    assert plain.engine.reused and plain.engine.id == from_hub.engine.id


def test_identical_model_files_with_other_weights_are_other_models(client, cases):
    first, second = (
        client.build(cases / f"{n}/model.onnx") for n in ("external", "external_retrained")
    )
    assert not second.engine.reused and second.engine.sha256 != first.engine.sha256


@pytest.mark.slow
def test_three_gigabytes_of_weights_are_submitted_in_little_memory(redis, monkeypatch, home):
    weight = onnx.TensorProto(
        name="w", data_type=T.FLOAT, dims=[3, 1 << 28], data_location=T.EXTERNAL
    )
    weight.external_data.add(key="location", value="w.bin")
    tensors = [value("x", T.FLOAT, [1, 3])], [value("y", T.FLOAT, [1, 1 << 28])]
    Path("big.onnx").write_bytes(
        model([node("MatMul", ["x", "w"], ["y"])], *tensors, [weight]).SerializeToString()
    )
    with Path("w.bin").open("wb") as file:
        file.truncate(3 << 30)
    monkeypatch.setenv("TRTQ_BROKER_URL", redis.url)
    peak = peak_mib([*COMMAND, "submit", "big.onnx", "--detach"])
    stored = sum(path.stat().st_size for path in (home / "artifacts").glob("*/*"))
    shutil.rmtree(home)
    print(f"peak {peak:.0f} MiB")
    assert stored > 3 << 30 and peak * 2**20 < 300e6


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(light("").parent.glob("*.onnx")), ids=lambda path: path.stem
)
def test_the_onnx_packages_real_architectures_build(client, path):
    assert client.build(path).engine.bytes > 1e5


@pytest.mark.network
def test_minilm_builds_straight_from_the_hubs_cache(client):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    with pytest.raises(BadInput, match="--dim sequence_length=N"):
        client.build(path)
    network = client.build(path, dim="sequence_length=128").jobs[0].snapshots["network"]
    assert [tensor["dtype"] for tensor in network["inputs"]] == ["int64"] * 3
