import shlex

import pytest

from trtq.shared.errors import BadInput
from trtq.shared.model.other_shapes import ends_to_verify
from trtq.shared.model.profiles import plan_for_engine, plan_shapes
from trtq.shared.model.specs import Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options
from trtq.shared.options.spelling import flags_for

TEXT = [Tensor(name="ids", dtype="int64", shape=("batch", "length"))]


def plan(inputs=TEXT, **options):
    return plan_shapes(inputs, Options.of(options))


def decoder(total):
    shapes = {"ids": "sequence_length", "past": "past_sequence_length", "mask": total}
    return [Tensor(name=name, dtype="int64", shape=(1, size)) for name, size in shapes.items()]


@pytest.mark.parametrize(
    "at", [["batch=1,8", "length=64, 4"], {"batch": [1, 8, 8], "length": "64,4"}]
)
def test_with_no_range_the_engine_covers_the_points_and_is_tuned_for_the_last(at):
    found = plan(at=at)
    assert [point.shapes["ids"] for point in found.points] == [(1, 64), (1, 4), (8, 64), (8, 4)]
    assert found.profiles == ({"ids": ((1, 4), (8, 4), (8, 64))},)
    assert found.shapes == {"ids": (8, 4)}


def test_the_range_also_covers_the_shapes_that_are_timed():
    assert plan(at="batch=1,2", shapes="ids:4x9").profiles[0]["ids"] == ((1, 9), (4, 9), (4, 9))


def test_each_point_runs_in_the_chosen_profile_if_it_can_and_else_in_the_first():
    options = {"profiles": ["batch=1:2:4", "batch=4:8:16"], "dim": "length=5", "at": "batch=1,4,9"}
    assert [point.profile for point in plan(**options).points] == [0, 0, 1]
    assert [point.profile for point in plan(**options, use_profile=1).points] == [0, 1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": "batch=9", "dim": "batch=1:2:4,length=3"}, "batch=9 is outside every profile"),
        ({"at": "bach=1"}, "Did you mean 'batch'"),
        ({"at": "batch=0,1"}, "every input is empty"),
        ({"at": "batch=1,-2"}, "'-2' is not a size"),
        ({"at": "batch="}, "is not a size"),
        ({"at": "batch=1,2,length=3"}, "is not one NAME=A,B"),
        ({"at": "batch/length=1/2,3"}, "'3' is not a size for each"),
        ({"at": ["batch=1", "batch/length=1/2"]}, "'batch' is given twice"),
        ({"at": {"batch": [*range(1, 14)], "length": [*range(1, 6)]}}, "65 points"),
        ({"dim": "batch=2*lenght"}, "not a size, a range, or a formula"),
        ({"dim": "batch=length,length=batch+1"}, "follows from itself"),
        ({"profiles": ["batch=length,length=2"]}, "holds in every profile"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_its_cause(options, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        plan(**options)
    assert refusal.value.hint


STEPS = "sequence_length/past_sequence_length=16/0,1/16"
SUM = "total_sequence_length=past_sequence_length+sequence_length"


@pytest.mark.parametrize(
    ("total", "dim"),
    [
        ("past_sequence_length + sequence_length", None),
        ("past_sequence_length + 1", None),
        ("total_sequence_length", SUM),
    ],
)
def test_a_decoders_total_length_follows_at_each_point_and_in_later_benchmarks(total, dim):
    built = plan(decoder(total), at=STEPS, dim=dim)
    assert [point.shapes["mask"] for point in built.points] == [(1, 16), (1, 17)]
    assert built.profiles[0]["mask"] == ((1, 1), (1, 17), (1, 32))
    later = Options.of({"at": "sequence_length=2,3"})
    points = plan_for_engine(decoder(total), built.profiles, later, built.formulas).points
    assert [point.shapes["mask"] for point in points] == [(1, 18), (1, 19)]


def test_the_total_length_follows_also_where_the_users_batch_gave_it_a_size():
    shapes = "ids:1x2,past:1x3,mask:1x5"
    found = plan(decoder("total_sequence_length"), at=STEPS, dim=SUM, shapes=shapes)
    assert found.profiles[0]["mask"] == ((1, 1), (1, 5), (1, 32))


def test_a_missing_total_length_suggests_the_sum_and_both_flags_are_spelled_back():
    with pytest.raises(BadInput) as refusal:
        plan(decoder("total_sequence_length"), at=STEPS)
    assert shlex.split(refusal.value.hint) == ["add", "--dim", SUM]
    assert flags_for(Options.of({"at": STEPS, "dim": SUM}).given()) == ["--dim", SUM, "--at", STEPS]


def test_the_ends_are_verified_by_default_but_not_twice():
    def ends(inputs=TEXT, fields=(), **options):
        options = {"dim": "batch=1:2:4,length=3", **options}
        model = Model(name="m", files={}, entry="m", inputs=inputs)
        about = {"model": model, "plan": plan(inputs, **options), **dict(fields)}
        spec = Spec(kind="benchmark", requested=Options.of(options).given(), **about)
        return [end.end for end in ends_to_verify(spec)]

    assert ends() == ["min", "opt", "max"]
    assert ends(verify_range=False) == ends(verify=False) == ends(dim="batch=2,length=3") == []
    assert ends(at="batch=1,3") == ["opt", "max"]
    assert ends(fields={"series": "pairs", "engine_id": "stored"}) == []
    lengths = [*TEXT, Tensor(name="lengths", dtype="int64", shape=("batch",), sets_work=True)]
    assert (ends(lengths), len(ends(lengths, verify_range=True))) == ([], 3)
