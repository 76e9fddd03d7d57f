from support.processes import wait_until
from trtq.workers.host.lock_file import exclusive


def test_a_job_waits_while_another_process_holds_its_device(trtq, client, cases, tmp_path):
    client.jobs()
    with exclusive(tmp_path, "cpu", lambda: None):
        command = trtq.start(
            "submit", cases / "linear.onnx", "--runtime=onnxruntime", "--iterations=5"
        )
        [step] = wait_until(
            lambda: [s for job in client.jobs() for s in job.progress if "Waiting" in s.name]
        )
        assert step.name == "Waiting for another job to leave the CPU"
    assert command.wait() == 0
