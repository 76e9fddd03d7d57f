import pytest

from trtq.service.decisions.shrink.symptoms import is_like, says_nothing, symptoms_of
from trtq.shared.model.complaints import Complaint, from_onnxruntime, from_tensorrt
from trtq.shared.model.measurements import Accuracy, Launches, OutputCheck
from trtq.shared.model.results import Error, Job


def job(kind, error, accuracy=None, **details):
    failure = Error(kind=error, message="words that decide nothing.", **details)
    return Job.model_construct(kind=kind, status="failed", error=failure, accuracy=accuracy)


def wrong(name="y", wrongness="values", error=0.5, launches=200):
    check = OutputCheck(
        name=name, passed=False, wrongness=wrongness, relative_error=error, wrong_launches=launches
    )
    found = Accuracy(passed=False, outputs=[check], launches=Launches(checked=200, wrong=launches))
    return job("benchmark", "verification_failed", found)


def refused(*nodes, place="a.cpp:1"):
    complaints = [Complaint(code="8", places=[place], node=node, op="Det") for node in nodes]
    return job("build", "unsupported_model", complaints=complaints)


def crashed(signal="SIGSEGV", phase="Building"):
    return job("build", "crashed", signal=signal, phase=phase)


@pytest.mark.parametrize(
    "original, other, same",
    [
        (wrong(), wrong("inner", error=0.1), True),
        (wrong(), wrong("elsewhere"), False),
        (wrong(), wrong(error=0.04), False),
        (wrong(), wrong(wrongness="not_finite"), False),
        (wrong(wrongness="not_finite"), wrong(wrongness="not_finite", error=0.001), True),
        (wrong(launches=60), wrong("inner", launches=1, error=0.001), True),
        (wrong(launches=60), wrong(), False),
        (wrong(), job("benchmark", "run_failed"), False),
        (refused("a", "b"), refused("c", "a"), True),
        (refused("a", "b"), refused("b"), False),
        (refused("a"), refused("a", place="a.cpp:2"), False),
        (refused("a"), refused(), False),
        (crashed(), crashed(), True),
        (crashed(), crashed("SIGABRT"), False),
        (crashed(), crashed(phase="Parsing"), False),
    ],
)
def test_a_failure_is_the_same_only_if_its_values_are(original, other, same):
    asked = symptoms_of(original)[0]
    assert any(is_like(asked, seen, {"y", "inner"}) for seen in symptoms_of(other)) is same


def test_a_job_that_the_fleet_lost_is_no_evidence():
    assert says_nothing([job("build", "worker_lost")]) and not says_nothing([crashed()])


def test_the_libraries_errors_are_read_as_values():
    logged = [
        "[tacticSupply.cpp::getSupportedFormats::48] Error Code 2: Internal Error (n1 has no "
        "runners that implement it In getSupportedFormats at /_src/builder/tacticSupply.cpp:48)",
        "ModelImporter.cpp:141: --- End node ---",
    ]
    assert from_tensorrt(logged) == [Complaint(code="error code 2", places=["tacticSupply.cpp:48"])]
    said = (
        "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Reshape node. "
        "Name:'it's' Status Message: /onnxruntime_src/tensor/reshape_helper.h:91 was false."
    )
    assert from_onnxruntime(RuntimeError(said)) == Complaint(
        code="RuntimeError", places=["reshape_helper.h:91"], node="it's", op="Reshape"
    )
