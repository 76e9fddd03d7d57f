"""Installations that do not fit their host are named as such."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import placeholders
from support.fleet_stores import RTX, gpu
from support.runner import build_in_runner
from trtq.client import BadInput, Exit
from trtq.shared.model.compatibility import old_driver, refuses_gpu
from trtq.shared.model.routing import Toolchain, without_suffix
from trtq.workers.host import doctor

ROOT = Path(__file__).parents[3]


def site(folder, release, cuda=13):
    (folder / "tensorrt").mkdir(parents=True)
    (folder / f"tensorrt_cu{cuda}_bindings-{release}.dist-info").mkdir()
    return folder


def toolchain_findings(client, monkeypatch, *gpus):
    monkeypatch.setattr(doctor, "visible_gpus", lambda: list(gpus))
    return [finding for finding in client.doctor() if finding.name == "toolchain"]


@pytest.mark.network
@pytest.mark.slow
def test_a_post_release_loads_and_a_builder_that_cannot_be_made_is_not_our_bug(
    client, cases, tmp_path, monkeypatch
):
    folder = tmp_path / "site"
    environment = placeholders.install_bindings(folder, "10.14.1.48.post1")
    monkeypatch.setenv("LD_LIBRARY_PATH", environment["LD_LIBRARY_PATH"])
    added = client.add_toolchain(path=folder)
    assert (added.name, added.cuda) == ("tensorrt-10.14.1.48", 13)
    assert added.toolchain.matches("tensorrt==10.14.1.48.post1")

    def failure():
        return build_in_runner(
            tmp_path, cases / "linear.onnx", added.toolchain, folder, gpu("H100")
        ).error

    error = failure()
    assert error.kind == "toolchain" and "cannot create a builder" in error.message
    assert "580" in error.hint and "tensorrt-cu12" in error.hint
    own, untried = toolchain_findings(client, monkeypatch)
    assert (own.status, untried.status) == ("ok", "warning")
    assert "no builder without a GPU" in untried.detail

    placeholders.driver(folder, cuda=12040)
    error = failure()
    assert error.message == (
        "tensorrt-10.14.1.48 is built for CUDA 13, which needs driver 580 or later, and this "
        "host's driver goes up to CUDA 12.4."
    )
    assert "tensorrt-cu12 extra" in error.hint
    rtx, classic = toolchain_findings(client, monkeypatch, gpu("H100"))
    assert (rtx.status, rtx.exit_code) == ("failed", Exit.FAILED) and "rtx-cu12 extra" in rtx.hint
    assert error.message in classic.detail and classic.hint == error.hint


def test_a_post_release_is_the_version_that_its_records_name(client, tmp_path):
    folder = site(tmp_path / "site", "10.14.1.48.post1")
    toolchain = client.add_toolchain(path=folder).toolchain
    assert toolchain.matches("tensorrt==10.14.1.48.post1")
    assert toolchain.version == without_suffix("10.14.1.48.post1") == "10.14.1.48"


def test_a_driver_is_too_old_only_for_a_later_major_version():
    assert old_driver(RTX, 12, (12, 2)) is old_driver(RTX, 12, (13, 0)) is None
    assert old_driver(RTX, 12, (11, 8)).hint == "update the driver to 535 or later"
    assert "add tensorrt-rtx-cu12==1.4.0.76" in old_driver(RTX, 13, (12, 8)).hint


@pytest.mark.parametrize(
    ("version", "runs", "refits"),
    [("1.4.0.76", True, True), ("1.5.0.114", True, False), ("1.7.1.116", False, False)],
)
def test_what_is_known_of_hopper_is_not_said_of_other_gpus(version, runs, refits):
    toolchain = Toolchain(flavour="tensorrt_rtx", version=version)
    hopper, ada = gpu("H200"), gpu("RTX 4090", "8.9")
    assert (not refuses_gpu(toolchain, hopper), not refuses_gpu(toolchain, hopper, refit=True)) == (
        runs,
        refits,
    )
    assert refuses_gpu(toolchain, ada) is refuses_gpu(toolchain, ada, refit=True) is None


def test_another_build_of_the_same_version_is_refused_rather_than_ignored(client, tmp_path):
    client.add_toolchain(path=site(tmp_path / "first", "10.14.1.48"))
    client.add_toolchain(path=tmp_path / "first")
    for other in (site(tmp_path / "a", "10.14.1.48", 12), site(tmp_path / "b", "10.14.1.48.post1")):
        with pytest.raises(BadInput, match=r"(?s)as 10\.14\.1\.48 for CUDA 13.*toolchain remove"):
            client.add_toolchain(path=other)
    client.remove_toolchain("10.14.1.48.post1")
    assert client.add_toolchain(path=tmp_path / "a").cuda == 12


@pytest.mark.slow
def test_pip_is_told_not_to_run_another_pip(client, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "pyproject.toml").write_text(
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    )
    (package / "backend.py").write_text(
        f"import os; open({str(tmp_path / 'seen')!r}, 'w')"
        ".write(os.environ['NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP'])"
    )
    with pytest.raises(BadInput, match="pip cannot install"):
        client.add_toolchain(str(package))
    assert (tmp_path / "seen").read_text() == "1"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "      wheel_stub.error.InstallFailedError:\n      ****",
            "from NVIDIA's own package index",
        ),
        ("      raise x\n      RuntimeError: Python 3.14 is too new", "Python 3.14 is too new"),
        ("ERROR: No matching distribution found for tensorrt==99", "No matching distribution"),
    ],
)
def test_a_failed_install_names_its_cause(client, monkeypatch, output, cause):
    failed = subprocess.CompletedProcess([], 1, "", f"{output}\nhint: See above for details.\n")
    monkeypatch.setattr(subprocess, "run", lambda *args, **kwargs: failed)
    with pytest.raises(BadInput, match=cause):
        client.add_toolchain("tensorrt")


BUILD_WITH_LEAN_RUNTIME = """
import sys, tensorrt_rtx as trt
from trtq.workers.runner.tensorrt.loading import load_lean_runtime
trt.__file__ = sys.argv[1]
print(load_lean_runtime(trt))
builder = trt.Builder(trt.Logger())
network, config = builder.create_network(), builder.create_builder_config()
network.mark_output(network.add_softmax(network.add_input("x", trt.float32, (1, 8))).get_output(0))
config.set_flag(trt.BuilderFlag.VERSION_COMPATIBLE)
print(builder.build_serialized_network(network, config) is not None)
"""


@pytest.mark.slow
def test_the_builder_finds_the_lean_runtime_that_pip_put_beside_it(tmp_path):
    """TensorRT-RTX has no lean runtime, but its builder looks for one as TensorRT's does."""

    def build():
        command = [sys.executable, "-c", BUILD_WITH_LEAN_RUNTIME, tmp_path / "package/__init__.py"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    said = build()
    assert "Unable to load library: libnvinfer_lean" in said and "False" in said.split()
    assert f"--target {tmp_path} tensorrt-lean-cu13-libs==" in said
    placeholders.library(tmp_path / "tensorrt_lean_libs/libnvinfer_lean.so.1", "int nothing;")
    assert {"None", "True"} <= set(build().split())


@pytest.mark.parametrize(
    ("cuda", "wanted", "extra"),
    [
        (None, "", "rtx"),
        ("13.0", "", "tensorrt"),
        ("13.0", "rtx", "rtx"),
        ("12.4", "", "tensorrt-cu12"),
        ("12.4", "rtx", "rtx-cu12"),
        ("12.4", "tensorrt-cu12", "tensorrt-cu12"),
        ("11.8", "", ""),
    ],
)
def test_the_demo_takes_the_extra_that_suits_the_driver(tmp_path, cuda, wanted, extra):
    banner = (
        f"echo '| NVIDIA-SMI 5  Driver Version: 5  CUDA Version: {cuda} |'" if cuda else "exit 9"
    )
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{banner}\n")
    smi.chmod(0o755)
    done = subprocess.run(
        [ROOT / "scripts/choose-extra", *wanted.split()],
        env={"PATH": f"{tmp_path}:{os.defpath}"},
        capture_output=True,
        text=True,
    )
    assert (done.stdout.strip(), done.returncode) == (extra, 0 if extra else 1)
    assert extra or "535" in done.stderr


def test_no_extra_takes_a_cuda_python_that_lacks_cuda_bindings():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for extra in ("tensorrt", "tensorrt-cu12", "rtx", "rtx-cu12"):
        [bindings] = [r for r in map(Requirement, extras[extra]) if r.name == "cuda-python"]
        assert "12.6.0" not in bindings.specifier
        assert ("12.9.0" in bindings.specifier) is extra.endswith("cu12")
