"""trtq as installed outside its checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.network
ROOT = Path(__file__).parents[1]
PACKAGES = ("cli", "client", "graph", "runtime", "service", "shared", "storage", "web", "workers")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    for name in PACKAGES:
        shutil.copytree(
            ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def git_url(source):
    identity = ["-c", "user.name=trtq", "-c", "user.email=trtq@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Source"]):
        run("git", *arguments, cwd=source)
    return f"git+file://localhost{source}"  # With no host, pip refuses it after "trtq @".


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_declared_dependencies_are_enough_for_the_main_job(source, tmp_path, cases, origin):
    """With no constraints, as a user installs it. The next test borrows this environment's."""
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
    url = next(tmp_path.glob("*.whl")).as_uri() if origin == "wheel" else git_url(source)
    venv.create(tmp_path / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    try:
        run(*pip, "install", "--no-compile", f"trtq[rtx] @ {url}")
        shutil.rmtree(source)
        submit = ["env/bin/trtq", "submit", cases / "convnet.onnx", "--json"]
        assert json.loads(run(*submit, "--no-verify"))["jobs"][0]["engine"]["bytes"] > 0
        measured = json.loads(run(*submit, "--runtime", "onnxruntime"))
        assert measured["jobs"][-1]["benchmark"]["median_ms"] > 0
    finally:
        shutil.rmtree(tmp_path / "env")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_trtq_works_with_the_oldest_versions_that_it_accepts(source, tmp_path):
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("postgres", "s3", "web"))
    oldest = [bound.replace(">=", "==") for bound in sum(extras, project["dependencies"])]
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    tools = "tensorrt-rtx==1.4.*", "hypothesis", "pytest", "pytest-timeout"
    tests = (
        "client/test_conversions.py", "client/test_onnxruntime.py", "graph/lowering",
        "graph/precision/test_narrowing.py", "graph/rewrites/test_attention.py",
        "web/test_metrics.py", "web/test_recorded.py", "workers/test_security.py",
    )  # fmt: skip
    try:
        pip = [sys.executable, "-m", "pip", "--python", python]
        run(*pip, "install", "--no-compile", f"{source}[rtx]", *oldest, *tools)
        run(python, "-m", "pytest", "-p", "no:cacheprovider", *(ROOT / "tests" / t for t in tests))
    finally:
        shutil.rmtree(tmp_path / "env")


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_trtq_holds_every_file_and_runs_the_main_job(source, tmp_path, cases, origin):
    expected = {
        f"trtq/{p.relative_to(source)}"
        for n in PACKAGES
        for p in (source / n).rglob("*")
        if p.is_file()
    }
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
        [requirement] = tmp_path.glob("*.whl")
        assert {
            n for n in zipfile.ZipFile(requirement).namelist() if n.startswith("trtq/")
        } == expected
    else:
        requirement = git_url(source)
    venv.create(tmp_path / "env", symlinks=True)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "--no-deps",
        "--no-compile",
        requirement,
    )
    shutil.rmtree(source)
    # A path in a .pth file brings its packages, but not the editable install that lies there.
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = run("env/bin/python", "-c", "import trtq.cli; print(trtq.cli.__file__)")
    assert where.startswith(str(site))
    result = json.loads(
        run("env/bin/trtq", "build", cases / "convnet.onnx", "--json", env=os.environ)
    )
    assert result["jobs"][0]["engine"]["bytes"] > 0
