import selectors
from contextlib import closing

import pytest

from support.fleet_stores import RTX
from support.processes import wait_until
from support.seeding import offer
from trtq.shared.errors import JobFailure
from trtq.shared.model.protocol import Task
from trtq.shared.model.specs import Spec
from trtq.workers.host.probes import gpu_problem
from trtq.workers.process import ON_CPU, Installation, Runners, runner_environment


def test_report_sent_between_a_quiet_poll_and_the_exit_is_read(tmp_path, monkeypatch):
    def quiet_poll_then_descheduled(*_):
        patch.undo()
        runner.send(Task(action="reference", spec=Spec(kind="benchmark"), folder=str(tmp_path)))
        wait_until(lambda: not runner.alive, "the runner to exit")
        return []

    with closing(Runners(None)) as runners, monkeypatch.context() as patch:
        runner = runners.start(ON_CPU)
        patch.setattr(selectors.PollSelector, "select", quiet_poll_then_descheduled)
        events = [event.event for event in runner.events(lambda: None)]
        runner.stop()
    assert events.count("report") == 1


def test_under_mps_no_runner_opens_the_gpu_and_the_worker_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    gpu, installation = offer().gpu, Installation(RTX)
    assert runner_environment(installation, gpu)["CUDA_VISIBLE_DEVICES"] == gpu.uuid
    (tmp_path / "control").touch()
    with closing(Runners(gpu)) as runners:
        with pytest.raises(JobFailure, match="CUDA would use MPS"):
            runners.start(installation)
        runners.prepare(ON_CPU)
    assert "Try: stop MPS, or set CUDA_MPS_PIPE_DIRECTORY" in gpu_problem(gpu, installation)
