"""The size that an output's tolerance goes by."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.shared.model.measurements import Cause
from trtq.shared.verification.accuracy import compare_outputs, unless_empty
from trtq.shared.verification.expected import Expected, usual_rows
from trtq.shared.verification.lists import Crowded, close_pairs


def detections(seed, classes):
    boxes = np.random.default_rng(0).uniform(0, 640, (1, 4, 400))
    scores = np.random.default_rng(seed).uniform(0, 1, (1, classes, 400))
    return np.concatenate([boxes, scores], 1).astype("f")


@pytest.mark.parametrize("classes", [80, 1])
@pytest.mark.parametrize("precision", ["tf32", "fp16", "bf16"])
def test_boxes_in_pixels_do_not_loosen_the_check_of_scores(precision, classes):
    right = detections(1, classes)
    assert compare_outputs({"y": right.astype("f2")}, {"y": right}, precision).passed
    assert compare_outputs({"y": detections(2, classes)}, {"y": right}, precision).passed is False


def test_a_nearly_dead_channel_keeps_a_tolerance():
    right = np.random.default_rng(0).normal(0, 20, (1, 16, 64)).astype("f")
    right[:, 3] *= 1e-6
    assert compare_outputs({"y": right + 0.02}, {"y": right}, "fp16").passed


def test_one_score_near_zero_goes_by_the_size_of_the_data_sets_scores():
    batches = [{"y": np.float32([value])} for value in (1e-3, 2, -1)]
    expected = Expected(batches[0], usual=usual_rows(batches[0], batches))
    assert compare_outputs({"y": np.float32([1.4e-3])}, expected, "fp16").passed
    assert compare_outputs({"y": np.float32([0.5])}, expected, "fp16").passed is False


def check(actual, expected, precision, **usual):
    [found] = compare_outputs(
        {"y": actual}, Expected({"y": expected}, usual=usual), precision
    ).outputs
    return found


def scores(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("size", [0.01, 4, 400])
@pytest.mark.parametrize("fill", [0, -1, -30, -100, -1e4, -np.inf])
def test_lost_scores_fail_beside_any_fill_value(fill, size, precision):
    real = np.arange(400) < 20
    right = np.where(real, size * scores(8, 400), fill).astype("f")
    assert check(right.astype("e"), right, precision).passed
    lost = check(np.where(real, 0, right), right, precision)
    assert lost.passed is False and lost.relative_error == pytest.approx(1, abs=0.1)


def test_rows_of_padding_do_not_set_the_scale():
    right = scores(4, 64, 32)
    right[:, 8:] = 50 * scores(32, seed=1)
    wrong = right.copy()
    wrong[:, :8] *= 0.7
    assert check(wrong, right, "fp16").passed is False


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
@pytest.mark.parametrize("bias", [8, 1e4, 8 * scores(10, seed=1), 1e4 * scores(10, seed=1)])
def test_an_engine_that_gives_only_its_bias_is_never_verified(bias, precision):
    right = scores(64, 10) / 2 + bias
    only_bias = np.zeros_like(right) + bias
    assert not check(only_bias, right, precision).passed
    # With one row a batch, the data set's other rows show what is a bias.
    assert not check(only_bias[:1], right[:1], precision, y=right[:32]).passed


def test_differences_that_the_type_cannot_hold_are_not_verified_and_not_wrong():
    right = 0.5 + 1e-4 * scores(32, 10)
    found = check(right.astype("e"), right, "fp16")
    assert (found.passed, found.cause) == (None, Cause.UNIFORM)


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_an_output_that_is_constant_is_verified(noise):
    right = 0.001 * (1 + noise * scores(4, 1000))
    assert check(right.astype("e"), right, "fp16").passed


@given(st.integers(0, 10**6), st.sampled_from([2, 60, 6000]))
def test_one_relative_error_gets_one_verdict_at_any_size(seed, rows):
    right, noise = scores(rows, 32, seed=seed), scores(rows, 32, seed=seed + 1)
    assert check(right + 0.09 * noise, right, "fp8").passed
    assert check(right + 0.3 * noise, right, "fp8").passed is False


@pytest.mark.parametrize("row", [np.s_[3], np.s_[:, 3], np.s_[..., 3], np.s_[3, 3]])
def test_one_sample_position_or_channel_that_is_slightly_off_fails(row):
    right = scores(32, 64, 128)
    wrong = right.copy()
    wrong[row] += 0.12
    assert check(wrong, right, "fp16").passed is False


def test_outputs_that_are_all_empty_are_not_verified():
    empty = {"boxes": np.zeros((0, 4), "f")}
    accuracy = unless_empty(compare_outputs(empty, empty, "fp32"))
    assert (accuracy.passed, accuracy.cause) == (None, Cause.EMPTY)


def test_rows_that_are_all_close_to_each_other_are_not_paired():
    rows = np.linspace(0, 1, 3000)[:, None]
    with pytest.raises(Crowded):
        close_pairs(rows, rows, np.ones_like(rows))
