import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.graph.cutting.private_values import lookalike


@given(st.integers(0, 99), st.floats(1e-3, 1e4), st.sampled_from(["f2", "f4", "i1", "i8"]))
@settings(max_examples=30)
def test_replaced_values_keep_their_type_sign_and_size(seed, size, dtype):
    rng = np.random.default_rng(seed)
    values = (rng.uniform(0.2, 1, 4000) * (100 if dtype[0] == "i" else size)).astype(dtype)
    other = lookalike(values, rng)
    assert other.dtype == values.dtype and 0 < other.min() <= other.max() <= values.max()
    assert other.mean(dtype=float) == pytest.approx(values.mean(dtype=float), 0.15)
    assert np.mean(other == values) < 0.05


@pytest.mark.parametrize(
    ("value", "dtype", "rounded"),
    [
        (0.123456, "f", 0.12),
        (1e-5, "f", 1e-5),
        (3, "f", 3),
        (-50257, "q", -50000),
        (True, "?", True),
        (-8, ml_dtypes.int4, -8),
    ],
)
def test_a_single_value_keeps_two_digits(value, dtype, rounded):
    other = lookalike(np.array(value, dtype), np.random.default_rng(0))
    assert other.dtype == dtype and other.shape == () and other == np.array(rounded, dtype)


def test_a_mask_keeps_the_number_of_its_infinities_and_not_their_places():
    mask = np.triu(np.full((16, 16), -np.inf, "f"), 1)
    other = lookalike(mask, np.random.default_rng(0))
    assert sorted(other.flat) == sorted(mask.flat) and np.mean(other == mask) < 0.7
