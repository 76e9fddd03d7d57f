import pytest

from trtq.service.decisions.locate.search import TensorSearch
from trtq.service.decisions.reruns import MOST_MARKS
from trtq.shared.formats.onnx.analysis import computed_tensors
from trtq.shared.formats.onnx.outline import Node, Outline
from trtq.shared.model.tensors import Tensor


def test_only_used_tensors_that_depend_on_input_values_are_examined():
    x, y = (Tensor(name=name, dtype="float32", shape=(1,)) for name in "xy")
    nodes = [
        Node("", "Constant", (), ("c",), {}),
        Node("", "Shape", ("x",), ("size",), {}),
        Node("", "Add", ("size", "c"), ("target",), {}),
        Node("", "Dropout", ("x",), ("kept", "mask"), {}),
        Node("", "Reshape", ("kept", "target"), ("y",), {}),
    ]
    assert list(computed_tensors(Outline(nodes=nodes, inputs=[x], outputs=[y]))) == ["kept", "y"]


def search(is_wrong, known=("299",)):
    """Over a chain of 300 tensors. `is_wrong` takes a tensor's number and the numbers marked."""
    found, passes = TensorSearch({str(n): [str(n - 1)] for n in range(300)}, known), 0
    while marks := found.marks():
        assert len(marks) <= MOST_MARKS
        marked, passes = {int(name) for name in marks}, passes + 1
        found.add(marks, {str(n): not is_wrong(n, marked) for n in {*marked, 299}})
    assert passes <= 12
    return found


@pytest.mark.parametrize("wrong", [{0, 299}, set(range(150, 300)), {7, 299}, {299}, set()])
def test_search_ends_on_the_first_wrong_tensor_even_on_a_side_branch(wrong):
    found = search(lambda number, _: number in wrong, known=["299"] * bool(wrong))
    assert found.first_wrong == (str(min(wrong)) if wrong else None)


@pytest.mark.parametrize("most", [1, 10])
def test_a_fault_that_many_marks_hide_is_found_with_fewer(most):
    found = search(lambda number, marked: number >= 201 and len(marked) <= most)
    assert (found.last_right, found.first_wrong, found.hidden_by) == ("200", "201", None)


def test_a_pass_that_does_not_show_the_fault_clears_no_tensor():
    found = search(lambda number, marked: number >= 298 and 298 not in marked)
    assert (found.last_right, found.hidden_by) == ("297", "298")
    assert "298" not in found.passed
