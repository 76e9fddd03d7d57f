"""The backup recipe, the example workflow and the systemd unit, as they are written."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from support.clusters import program
from support.fleet import Fleet
from support.processes import wait_until
from support.servers import free_port, listens

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / "examples/ci-workflow.yml"
BIN = Path(sys.executable).parent


def shell(script, **env):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | env
    return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)


def follow(recipe, fleet, bucket):
    """Runs a recipe's lines on a fleet's servers, in place of the compose file's."""
    program("aws")
    database = fleet.environment["TRTQ_DATABASE_URL"]
    for line in recipe.splitlines():
        if line.startswith("docker compose up"):
            continue
        # Or it might turn to AWS itself.
        assert not line.startswith("aws") or '--endpoint-url "$AWS_ENDPOINT_URL"' in line
        line = line.replace("docker compose exec -T postgres ", f"{fleet.postgres.programs}/")
        line = re.sub(r" trtq (?=[<>])", f" '{database}' ", line.replace("s3://trtq", bucket))
        done = shell(line, **fleet.s3.environment, AWS_EC2_METADATA_DISABLED="true")
        assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_a_backup_restores_into_empty_servers(request, fleet, tmp_path, cases):
    section = (ROOT / "docs/fleet.md").read_text().partition("## Backup")[2]
    backup, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    [built] = fleet.cli.json("build", cases / "convnet.onnx", TRTQ_BROKER_URL="")["jobs"]
    follow(backup, fleet, fleet.environment["TRTQ_ARTIFACTS_URL"])

    (tmp_path / "new").mkdir()
    with closing(Fleet(request.config, tmp_path / "new")) as new:
        empty = {
            "TRTQ_DATABASE_URL": new.postgres.new_database(),
            "TRTQ_ARTIFACTS_URL": f"s3://new-{os.urandom(4).hex()}",
        }
        new.environment |= empty
        follow(restore, new, empty["TRTQ_ARTIFACTS_URL"])
        new.cli("download", built["id"], "-o", "engine.plan", **empty)
        assert (tmp_path / "new/engine.plan").stat().st_size == built["engine"]["bytes"]
        again = new.cli.json("build", cases / "convnet_deeper.onnx", **empty, TRTQ_BROKER_URL="")
        assert again["status"] == "succeeded"


def test_the_workflow_is_valid():
    done = subprocess.run([program("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_workflow_runs_a_night_and_a_pull_request_with_a_token_alone(trtq, cases, tmp_path):
    job, port = yaml.safe_load(WORKFLOW.read_text())["jobs"]["suite"], free_port()
    token = trtq.json("token", "add", "nightly-ci", "--role", "submit")["token"]
    trtq.start("serve", "--port", port)
    wait_until(lambda: listens(port), "the server")
    Path("nightly.toml").write_text(
        'name = "nightly"\nrounds = 3\n[options]\nruntime = "onnxruntime"\niterations = 20\n'
        f'[[models]]\npath = "{cases / "convnet.onnx"}"\n'
    )
    known = {
        "vars.TRTQ_SERVER_URL": f"http://127.0.0.1:{port}",
        "secrets.TRTQ_TOKEN": token,
        "secrets.TRTQ_WEBHOOK_URL": "",
        "github.event.pull_request.head.sha": "b" * 40,
        "github.event.number": "7",
    }

    def run(name):
        def fill(text):
            return re.sub(r"\$\{\{ (.*?) }}", lambda match: known[match[1]], text)

        step = next(step for step in job["steps"] if step.get("name") == name)
        env = {key: fill(value) for key, value in (job["env"] | step.get("env", {})).items()}
        return shell(fill(step["run"]), **env, GITHUB_SHA="a" * 40, TRTQ_HOME=str(tmp_path / "ci"))

    assert run("Check the settings").returncode == 0
    night = run("Run the suite")
    assert night.returncode == 4, night.stderr  # There is no baseline yet.
    assert len(trtq.json("baseline", "list")) == 1
    trial = run("Judge the pull request")
    assert trial.returncode in (0, 3), trial.stderr  # Whatever a busy CPU makes of it.
    assert "bbbbbbb" in Path("report.md").read_text() and Path("report.xml").exists()
    known["vars.TRTQ_SERVER_URL"] = ""
    assert run("Check the settings").returncode != 0


def test_systemd_accepts_the_unit():
    unit = (ROOT / "deploy/trtq-worker@.service").read_text()
    Path("trtq-worker@0.service").write_text(unit.replace("/opt/trtq/bin", str(BIN)))
    command = [program("systemd-analyze"), "verify", "./trtq-worker@0.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
