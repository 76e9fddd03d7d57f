import numpy as np
import pytest

from trtq.shared.model.measurements import ShapeCheck
from trtq.shared.verification.accuracy import compare_outputs
from trtq.workers.runner.shape_range import ShapeFinding, with_shapes

RIGHT = np.linspace(1, 2, 32, dtype="f").reshape(2, 16)


@pytest.mark.parametrize(
    ("at_the_end", "required", "job", "end", "measured"),
    [
        (RIGHT, ["y"], True, True, True),
        (-RIGHT, [], False, False, True),
        (-RIGHT, ["y"], True, None, True),
        (RIGHT * np.nan, ["y"], False, False, False),
        (RIGHT[:1], ["y"], False, False, False),
    ],
)
def test_a_requirement_excuses_only_other_values_at_an_end(
    at_the_end, required, job, end, measured
):
    timed, other = (compare_outputs({"y": y}, {"y": RIGHT}, "fp32") for y in (RIGHT, at_the_end))
    finding = ShapeFinding(ShapeCheck(profile=0, end="max", shapes={}), "x:2", other.outputs)
    found = with_shapes(timed, [finding], required)
    assert (found.passed, found.shapes[0].passed) == (job, end)
    assert (found.shapes[0].relative_error is not None) == measured
