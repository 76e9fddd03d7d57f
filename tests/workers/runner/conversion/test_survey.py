import numpy as np
import pytest

from support import conversion_cases as cases
from support.models import const, model, node
from support.tasks import task
from trtq.shared.model.protocol import SURVEY
from trtq.shared.model.survey import Survey
from trtq.workers.runner.conversion.survey import survey


def surveyed(proto):
    work, _ = task("survey", proto, "fp16")
    survey(work)
    return Survey.model_validate_json((work.folder / SURVEY).read_bytes())


@pytest.mark.parametrize(("fill", "opset"), [(-np.inf, 17), (np.inf, 17), (np.nan, 7)])
def test_a_value_that_is_not_finite_hides_no_overflow_and_no_error(fill, opset):
    found = surveyed(cases.masked_peak(fill, opset=opset))
    assert [overflow.nodes for overflow in found.overflows] == [("amplify", "soften")]
    nodes = {node.name: node for node in found.nodes}
    assert 65504 < nodes["amplify"].peak < 1e6 and nodes["amplify"].error == 1
    assert 1e-5 < nodes["hide"].error < 1e-3


def test_the_result_of_a_branch_bears_on_the_nodes_inside_it():
    found = surveyed(cases.branch_reads_outside())
    assert found.tensors["y"].suspects == ("times_u", "times_v")


def test_an_empty_tensor_has_a_peak_of_zero():
    nodes = [node("Slice", ["x", "at", "at"], ["none"], "cut"), node("Neg", ["none"], ["y"], "neg")]
    proto = model(nodes, [cases.floats("x", 4)], [cases.floats("y", 0)], [const("at", [1], "q")])
    found = surveyed(proto)
    assert not found.overflows and {each.name: each.peak for each in found.nodes}["neg"] == 0
