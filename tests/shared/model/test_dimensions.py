import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.shared.errors import BadInput
from trtq.shared.model.dimensions import Formula
from trtq.shared.model.profiles import plan_for_engine, plan_shapes
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options


def inputs(**shapes):
    return [Tensor(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]


DECODER = inputs(ids=("batch", "new"), past=("batch", "old"), mask=("batch", "old + new"))


def plan(tensors, **options):
    return plan_shapes(tensors, Options.of(options))


@given(st.integers(0, 10**12), st.integers(1, 10**6))
def test_a_formula_is_worked_out_exactly(a, b):
    expected = {
        "a + 1": a + 1,
        "2*a - b": 2 * a - b,
        "(a//2) + b": a // 2 + b,
        "floor(a/b - 1/2) + 1": (2 * a - b) // (2 * b) + 1,
        "ceiling(a/3)": -(-a // 3),
        "Max(a, b)": max(a, b),
        "Mod(a, b)": a % b,
        "CeilToInt(IntTrueDiv(a, 3))": -(-a // 3),
        "TruncToInt(FloatTrueDiv(ToFloat(a), 2.5))": 2 * a // 5,
        "FloorToInt(0.5*ToFloat(a)) + PythonMod(-a, b)": a // 2 + -a % b,
        "Min(FloorDiv(a, b), CeilDiv(a, 7))": min(a // b, -(-a // 7)),
        "b**2": b * b,
    }
    sizes = {"a": a, "b": b}
    assert {name: Formula.parse(name, sizes).size(sizes) for name in expected} == expected


@pytest.mark.parametrize(
    "name", ["a", "seq-len", "a b", "a.b", "a**9**9", "exit(a)", "1 + 1", "\0"]
)
def test_any_other_name_is_just_a_name(name):
    assert Formula.parse(name, ["a", "b", name]) is None


def test_a_formula_gets_its_range_and_follows_the_size_that_is_benchmarked():
    built = plan(DECODER, dim="new=1:2:4,old=0:8:32")
    assert built.profiles[0]["mask"] == ((1, 1), (1, 10), (1, 36))
    later = plan_for_engine(DECODER, built.profiles, Options.of({"dim": "old=0"}))
    assert later.shapes == {"ids": (1, 2), "past": (1, 0), "mask": (1, 2)}
    assert plan(DECODER, dim="new=1,old=0:8:32", shapes="past:1x20").shapes["mask"] == (1, 21)


def test_a_size_that_is_given_for_a_formula_stands():
    assert plan(DECODER, dim="new=1,old=8,old + new=64").shapes["mask"] == (1, 64)


def test_a_formula_with_no_valid_size_is_refused():
    with pytest.raises(BadInput, match="'n - 4' has no valid size"):
        plan(inputs(x=(1, "n"), y=(1, "n - 4")), dim="n=2")


def test_all_missing_dimensions_are_named_at_once_and_no_formula_is_asked_for():
    with pytest.raises(
        BadInput, match=r"dimension 'new'; input 'past' .* 'old', and none"
    ) as refusal:
        plan(DECODER)
    assert refusal.value.hint == "add --dim new=N --dim old=N"


@pytest.mark.parametrize(
    "name", ["seq len", "2*s0", "a=b", "a,b", "it's", "$(x)", "f(a, b)", "in:0"]
)
def test_a_hint_can_be_pasted_into_a_shell(name):
    tensors = inputs(x=(1, name), **{name: (1, None)})
    with pytest.raises(BadInput) as refusal:
        plan(tensors)
    _, dim_flag, dim, shapes_flag, shapes = shlex.split(refusal.value.hint.replace("N", "5"))
    assert (dim_flag, shapes_flag) == ("--dim", "--shapes")
    assert plan(tensors, dim=dim, shapes=shapes).shapes == {"x": (1, 5), name: (1, 5)}
