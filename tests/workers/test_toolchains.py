"""Several TensorRT versions on one host."""

import shutil

import pytest

from support.fleet import Gate
from support.processes import wait_until
from trtq.client import BadInput, Client, NotFound

OTHER = "1.5.0.114"


def assert_built_on_both(run, gate, own):
    """The network's code reports the TensorRT that was really loaded."""
    assert run.status == "succeeded", [job.error for job in run.jobs]
    assert sorted(job.toolchain.version for job in run.jobs) == sorted([own, OTHER])
    assert [job.cell for job in run.jobs] == [job.toolchain.name for job in run.jobs]
    assert len({job.engine.sha256 for job in run.jobs}) == 2
    assert {path.name for path in gate.folder.glob("1.*")} == {own, OTHER}


# One test, because the download is the cost, and pytest-xdist would repeat a fixture's.
@pytest.mark.network
@pytest.mark.slow
def test_one_model_builds_on_two_real_versions_locally_and_through_a_worker(
    trtq, empty_fleet, cases, home, request
):
    request.addfinalizer(lambda: shutil.rmtree(home / "toolchains", ignore_errors=True))
    fleet, report = empty_fleet, "(folder / trt.__version__).touch()"
    added = trtq.json("toolchain", "add", f"tensorrt-rtx=={OTHER}")
    with Client() as local:
        own = local.toolchains()[0].toolchain.version
        gate = Gate(fleet.folder, report, is_open=True)
        assert_built_on_both(local.build(gate.model, each="toolchain"), gate, own)

    fleet.start("both")
    with Client(home=fleet.home("both")) as on_that_host:
        on_that_host.add_toolchain(path=added["path"])
    wait_until(lambda: len(fleet.client.workers()[0].toolchains) == 2, "the worker to offer it")
    gate = Gate(fleet.folder, report, is_open=True)
    assert_built_on_both(fleet.client.build(gate.model, each="toolchain"), gate, own)

    [job] = fleet.client.build(cases / "linear.onnx", on={"toolchain": "1.5"}).jobs
    assert (job.status, job.worker, job.toolchain.version) == ("succeeded", "both", OTHER)


def site(folder, version):
    """What pip install --target leaves, as far as trtq reads it before a job."""
    (folder / "tensorrt").mkdir(parents=True)
    (folder / f"tensorrt_cu13_bindings-{version}.dist-info").mkdir()
    return folder


def test_folder_is_added_by_path_and_only_forgotten_on_removal(client, tmp_path):
    own = client.toolchains()
    for version in ("10.16.1.11", "11.4.0.106"):
        client.add_toolchain(path=site(tmp_path / version, version))
    names = [each.name for each in client.toolchains()[len(own) :]]
    assert names == ["tensorrt-11.4.0.106", "tensorrt-10.16.1.11"]

    with pytest.raises(NotFound, match="matches 2"):
        client.remove_toolchain("tensorrt")
    assert client.remove_toolchain("10.16") == "tensorrt-10.16.1.11"
    assert (tmp_path / "10.16.1.11" / "tensorrt").is_dir()
    assert len(client.toolchains()) == len(own) + 1


def test_failed_addition_says_why_and_leaves_nothing(client, tmp_path, home):
    with pytest.raises(BadInput, match=r"holds no TensorRT 10\.8\+"):
        client.add_toolchain(path=site(tmp_path / "old", "8.6.1"))
    with pytest.raises(BadInput, match=r"pip cannot install.*Invalid requirement"):
        client.add_toolchain("tensorrt-rtx=1.4")
    assert list((home / "toolchains").iterdir()) == []
