"""The flow over many launches. No runtime here fails at will, so a scripted session stands in."""

from itertools import count

import numpy as np
import onnx
import pytest

from support.verification_cases import class_map
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import read_arrays, write_arrays
from trtq.shared.model.measurements import Cause
from trtq.shared.model.protocol import REFERENCE, RESULT_FILES, Clearance, Task
from trtq.shared.model.specs import Spec
from trtq.shared.verification.tolerance import Tolerance
from trtq.workers.runner.onnxruntime.oracle import Oracle
from trtq.workers.runner.verification import Verification
from trtq.workers.runner.work import Work

RIGHT = np.linspace(1, 2, 32, dtype="f").reshape(2, 16)


class Scripted:
    """Two streams, and their worker. The launches with these numbers are wrong."""

    inputs, feed, shapes = (), {}, {}

    def __init__(self, wrong, clearance):
        self.wrong, self.clearance, self.numbers, self.notes = wrong, clearance, count(), []

    def launch(self):
        return [{"y": -RIGHT if next(self.numbers) in self.wrong else RIGHT} for _ in range(2)]

    timed_outputs = launch

    def gate(self):
        return self.clearance

    def send(self, event):
        self.notes += [event.text] if event.event == "note" else []


@pytest.fixture
def verify(tmp_path):
    def run(wrong, reference=True, **options):
        write_arrays(tmp_path / REFERENCE, {"y": RIGHT})
        none = Clearance(cause=Cause.NO_MODEL, reason="no model")
        session = Scripted(wrong, Clearance(reference="onnxruntime") if reference else none)
        spec = Spec(kind="benchmark", requested={"verify_launches": 5} | options)
        work = Work(Task(action="benchmark", spec=spec, folder=str(tmp_path)), session)
        try:
            verification = Verification(work, session)
            verification.check_again()
            verification.finish()
        except JobFailure as failure:
            assert failure.kind == "verification_failed"
        return work.found["accuracy"], session.notes

    return run


@pytest.mark.parametrize(
    ("wrong", "counted"),
    [({1}, "1 of 10"), ({4, 9}, "2 of 10"), ({11}, "1 of 22"), ({21}, "1 of 22")],
    ids=["the second stream", "later launches", "the last timed launch", "after the timing"],
)
def test_a_fault_on_any_launch_of_any_stream_fails(verify, tmp_path, wrong, counted):
    accuracy, _ = verify(wrong)
    assert accuracy.passed is False and f"wrong on {counted} launches" in accuracy.reason
    assert (read_arrays(tmp_path / RESULT_FILES["outputs"])["y"] == -RIGHT).all()


def test_a_requirement_does_not_excuse_launches_that_disagree(verify):
    assert verify(set(), require=["cosine>=0.9"])[0].passed is True
    accuracy, _ = verify({7}, require=["cosine>=0.9"])
    assert accuracy.passed is False and "against the first launch" in accuracy.reason


def test_with_no_reference_launches_that_disagree_are_told_of(verify):
    accuracy, notes = verify({3, 15}, reference=False)
    assert (accuracy.passed, accuracy.cause) == (None, "no_model")
    assert notes[0].startswith("On 2 of 22 launches the outputs were far from those of the first")


def test_a_requirement_does_not_excuse_wrong_launches_of_a_class_map(tmp_path):
    onnx.save(class_map(), path := tmp_path / "model.onnx")
    feed = {"x": np.random.default_rng(0).uniform(-1, 1, (1, 3, 96, 96)).astype("f")}
    expected = Oracle(path, Tolerance.of("tf32")).expect(feed)
    write_arrays(tmp_path / REFERENCE, expected.to_arrays())
    session, right = Scripted((), Clearance(reference="onnxruntime")), expected.outputs["y"]
    session.launch = lambda: [{"y": (right + 1) % 21 if next(session.numbers) else right}]
    spec = Spec(kind="benchmark", requested={"require": ["top1_agreement>=0.99"]})
    with pytest.raises(JobFailure, match=r"wrong on \d+ of \d+ launches"):
        Verification(
            Work(Task(action="benchmark", spec=spec, folder=str(tmp_path)), session), session
        )
