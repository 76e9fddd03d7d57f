"""The expected values follow the TensorRT backend's checks in instance_state.cc and model_state.cc."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.triton import config_parser, loaded_by_triton
from trtq.shared.errors import BadInput
from trtq.shared.formats.triton import EngineTensor, batch_limit, configure
from trtq.shared.model.load import BatcherSettings


def tensor(name, *shape, dtype="float32", first="batch", **more):
    """One whose name starts with `y` is an output."""
    axis = {"dynamic_first_axis": shape[:1] == (-1,), "first_axis_names": frozenset([first])}
    return EngineTensor(name, dtype, shape, is_input=not name.startswith("y"), **axis, **more)


def span(low, high):
    return low, high, high


X, Y = tensor("x", -1, -1), tensor("y", -1, 10)
UP_TO_8 = [{"x": span((1, 16), (8, 16))}]
SHAPE = tensor("size", 3, dtype="int64", is_shape_tensor=True)
WITH_SHAPE = [UP_TO_8[0] | {"size": span((1, 2, 2), (8, 4, 4))}]
TYPES = ("float32", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "bool")
# The arguments of `configure`, max_batch_size, the dims of each tensor, and words of the note.
CASES = {
    "batched": (([X, Y], UP_TO_8), 8, [[16], [10]], None),
    "declined": (([X, Y], UP_TO_8, False), 0, [[-1, 16], [-1, 10]], None),
    "static": (([tensor("x", 4, 2), tensor("y", 4)], []), 0, [[4, 2], [4]], "no dynamic first"),
    "fixed_batch": (([X, Y], [{"x": span((8, 2), (8, 9))}]), 0, [[8, -1], [-1, 10]], "below 8"),
    "one_value_a_row": (([X, tensor("y", -1)], UP_TO_8), 8, [[16], [1]], None),
    "pooled_output": (([X, tensor("y", 10)], UP_TO_8), 0, [[-1, 16], [10]], "output 'y' has no"),
    "boxes": (([X, tensor("y", -1, 4, first="found")], UP_TO_8), 0, [[-1, 16], [-1, 4]], "--batching"),
    "vouched": (([X, tensor("y", -1, 4, first="unk")], UP_TO_8, True), 8, [[16], [4]], None),
    "shape_tensor": (([X, SHAPE, Y], WITH_SHAPE), 0, [[-1, 16], [3], [-1, 10]], "shape tensor"),
    "batched_shape_tensor": (([X, SHAPE, Y], WITH_SHAPE, True), 8, [[16], [2], [10]], None),
    "profiles_in_a_row": (([X, Y], [*UP_TO_8, {"x": span((9, 16), (32, 16))}]), 32, [[16], [10]], None),
    "long_rows_in_small_batches": (
        ([X, Y], [{"x": span((1, 1), (32, 128))}, {"x": span((1, 1), (8, 512))}]), 8, [[-1], [10]], "not 32",
    ),
    "channels_last": (
        ([tensor("x", -1, 3, 8, 8, format="HWC8"), Y], [{"x": span((1, 3, 8, 8), (2, 3, 8, 8))}]),
        2, [[3, 8, 8], [10]], None,
    ),
    "every_type": (
        ([*(tensor(f"x{t}", 2, dtype=t) for t in TYPES), tensor("y", 0)], []), 0, [[2]] * 8 + [[-1]], "first",
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    return config_parser(tmp_path_factory.mktemp("tritonclient"))


@pytest.mark.network
def test_tritons_protobuf_reads_each_configuration_as_it_was_meant(parse):
    for name, (arguments, limit, dims, words) in CASES.items():
        config, notes = configure(*arguments)
        read = parse(config.text(name, {"8.9": "a.plan", "9.0": "b.plan"}))
        tensors, profiles = arguments[:2]
        entries = [*read.input, *read.output]
        assert (read.max_batch_size, [list(each.dims) for each in entries]) == (limit, dims), name
        assert [words in note for note in notes] == [True] * bool(words), name
        assert read.HasField("dynamic_batching") == (limit > 1)
        assert dict(read.cc_model_filenames) == {"8.9": "a.plan", "9.0": "b.plan"}
        listed = [number for group in read.instance_group for number in group.profile]
        assert listed == (["0", "1"] if len(profiles) == 2 else [])
        for own, entry in zip(tensors, entries, strict=True):
            assert (entry.name, entry.is_shape_tensor) == (own.name, own.is_shape_tensor)
            assert entry.is_non_linear_format_io != own.linear
            assert entry.HasField("reshape") == (limit > 0 and own.shape == (-1,))


@pytest.mark.network
def test_only_profiles_that_a_batch_can_reach_are_listed_beside_capacitys_settings(parse):
    def profiles(*ranges):
        return [{"x": span((low, 16), (high, 16))} for low, high in ranges]

    gaps = parse(configure([X, Y], profiles((1, 1), (8, 8), (32, 32)))[0].text("m", {}))
    assert (gaps.max_batch_size, list(gaps.instance_group[0].profile)) == (1, ["0"])
    config = configure([X, Y], profiles((1, 4), (5, 8), (9, 32)))[0]
    settings = BatcherSettings(max_batch=6, max_delay_ms=2.5, instances=2)
    read = parse(config.with_settings(settings).text("m", {}))
    [group] = read.instance_group
    assert (read.max_batch_size, group.count, list(group.profile)) == (6, 2, ["0", "1"])
    assert read.dynamic_batching.max_queue_delay_microseconds == 2500


@pytest.mark.network
@given(st.text("a0 \"'\\\n\x00}#:é名😀", min_size=1))
def test_any_tensor_name_stays_that_name(parse, name):
    config, _ = configure([tensor("x" + name, 1), tensor("y", 1)], [])
    assert [entry.name for entry in parse(config.text("m", {})).input] == ["x" + name]


_RANGES = st.tuples(st.integers(1, 6), st.integers(1, 6)).map(sorted)


@given(st.lists(st.tuples(_RANGES, _RANGES), min_size=1, max_size=4))
def test_every_batch_that_triton_may_make_fits_some_profile(ranges):
    limit = batch_limit([{"x": span(*zip(*each, strict=True))} for each in ranges])
    lengths = {length for _, (low, high) in ranges for length in range(low, high + 1)}
    for batch in range(1, limit + 1):
        for length in lengths:
            assert any(b[0] <= batch <= b[1] and n[0] <= length <= n[1] for b, n in ranges)
    if len(ranges) == 1:
        assert limit == (ranges[0][0][1] if ranges[0][0][0] == 1 else 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([tensor("x"), Y], []), "input 'x' is a scalar"),
        (([tensor("x", 2, dtype="float8_e4m3fn"), Y], []), "is float8_e4m3fn"),
        (([tensor("x", 1, 3, 8, 8, format="HWC8"), Y], []), "non-linear format and 4 axes"),
        (([tensor("x", 3, 8, 8, format="HWC"), Y], []), "has the format hwc"),
        (([X, tensor("y", 10)], UP_TO_8, True), "cannot batch"),
        (([X, tensor("z", -1), Y], [UP_TO_8[0] | {"z": span((1,), (4,))}], True), "ranges"),
    ],
)
def test_what_triton_would_refuse_is_refused_by_name(arguments, words):
    with pytest.raises(BadInput, match=words):
        configure(*arguments)


@pytest.mark.slow
@pytest.mark.network
def test_a_real_triton_accepts_each_configuration_and_rejects_wrong_ones(tmp_path):
    texts = {
        name: configure(*arguments)[0].text(name, {"9.0": "model.plan"})
        for name, (arguments, *_) in CASES.items()
    }
    right = configure([X, Y], UP_TO_8)[0]
    wrong = {
        "negative": right.text("negative", {}).replace("size: 8", "size: -4"),
        "empty_axis": right.text("empty_axis", {}).replace("[ 10 ]", "[ 0 ]"),
    }
    for name, text in (texts | wrong).items():
        (version := tmp_path / "models" / name / "1").mkdir(parents=True)
        (version / "model.plan").touch()
        (version.parent / "config.pbtxt").write_text(text)
    loaded, log = loaded_by_triton(tmp_path / "triton", tmp_path / "models")
    assert loaded.keys() == texts.keys(), log
