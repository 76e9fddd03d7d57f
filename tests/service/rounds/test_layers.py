import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.service.rounds.layers import attribute
from trtq.shared.model.measurements import LayerTime


def layer_time(name, ms, sources=()):
    return LayerTime(name=name, ms=ms, mean_ms=ms, sources=sources)


def labels(baseline, candidate):
    return [group.label for group in attribute([baseline], [candidate], 1)]


def test_layers_fused_differently_meet_through_their_sources():
    baseline = [
        layer_time("x", 1, ("a", "b")),
        layer_time("y", 1, ("c",)),
        layer_time("z", 1, ("d",)),
    ]
    candidate = [
        layer_time("p", 1, ("a",)),
        layer_time("q", 3, ("b", "c")),
        layer_time("z", 0.5, ("d",)),
    ]
    first, second = attribute([baseline], [candidate], 1.5)
    assert (first.label, first.sources) == ("x, y -> p, q", ("a", "b", "c"))
    assert (first.baseline_ms, first.candidate_ms) == (2, 4)
    assert (first.share, second.share) == pytest.approx((4 / 3, -1 / 3))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["conv1 + relu1"], ["conv1", "relu1"]),
        (["conv1 + PWN(PWN(sigmoid1), mul1)"], ["conv1", "sigmoid1", "mul1"]),
        (["/encoder/layer.0/MatMul_myl0_12"], ["/encoder/layer.0/MatMul_myl3_4"]),
        (["/q/MatMul+/k/MatMul_myl0_2"], ["/q/MatMul_myl0_2", "/k/MatMul_myl0_3"]),
        (["__myl_AddMulTanh_myl0_7"], ["__myl_AddMulTanh_0x3fa9_myl1_2"]),
    ],
)
def test_layers_without_sources_meet_through_their_names(before, after):
    assert (
        len(
            labels(
                [layer_time(name, 1) for name in before], [layer_time(name, 1) for name in after]
            )
        )
        == 1
    )


def test_a_side_with_sources_meets_a_side_without():
    assert labels([layer_time("kernel", 1, ("conv1",))], [layer_time("conv1", 2)]) == [
        "kernel -> conv1"
    ]


@pytest.mark.parametrize("with_sources", [True, False])
def test_repeated_kernels_are_counted_once_however_many_rounds(with_sources):
    def build(ms, offset):
        return [
            layer_time(name, ms, (f"{name[:4]}{block}",) if with_sources else ())
            for block in range(6)
            for name in (f"_gemm_mha_v2_myl2_{block + offset}", f"/layer.{block}/MatMul_myl0_1")
        ]

    groups = attribute([build(1, 0), build(3, 10)], [build(4, 20)], 24)
    assert [group.label for group in groups] == ["6 x /layer.*/MatMul", "6 x _gemm_mha_v2"]
    assert {(group.baseline_ms, group.candidate_ms) for group in groups} == {(12, 24)}


def test_layers_that_were_timed_as_one_are_counted_once_too():
    def build(ms):
        return [
            layer_time(f"__myl_Fc_myl0_{block} + /layer.{block}/MatMul_myl0_9", ms, (f"n{block}",))
            for block in range(6)
        ]

    assert labels(build(1), build(2)) == ["6 x __myl_Fc + /layer.*/MatMul"]


def test_a_common_kernel_name_does_not_join_unrelated_work():
    baseline = [
        layer_time("__myl_Add_myl0_1", 1, ("a",)),
        layer_time("__myl_Add_myl0_2", 1, ("b",)),
    ]
    candidate = [layer_time("gemm", 3, ("a",)), layer_time("norm", 1, ("b",))]
    assert labels(baseline, candidate) == ["__myl_Add -> gemm", "__myl_Add -> norm"]


def test_unmatched_layers_form_their_own_groups():
    assert labels([layer_time("conv1", 1)], [layer_time("conv2", 2)]) == ["conv2", "conv1"]


layers = st.builds(
    layer_time,
    st.sampled_from(["", "+", "a", "a + b", "c_myl0_1", "c_myl2_3", "_myl0_1", "/l.1/m", "/l.2/m"]),
    st.floats(0, 10),
    st.lists(st.sampled_from("abcd"), max_size=2).map(tuple),
)
sides = st.lists(st.lists(layers, min_size=1, max_size=5), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(sides, sides)
def test_groups_add_up_to_each_side(baseline, candidate):
    groups = attribute(baseline, candidate, 1)
    for rounds, field in ((baseline, "baseline_ms"), (candidate, "candidate_ms")):
        total = sum(layer.ms for build in rounds for layer in build) / len(rounds)
        assert sum(getattr(group, field) for group in groups) == pytest.approx(total)
