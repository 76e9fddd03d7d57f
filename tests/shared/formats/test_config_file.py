import tomllib

from hypothesis import example, given
from hypothesis import strategies as st

from trtq.shared.options.spelling import config_text

scalars = st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6)


@given(values, st.text())
@example({"x": [-float("inf"), float("inf")]}, "")
def test_any_name_or_value_is_read_back_as_it_was(value, comment):
    assert tomllib.loads(config_text({"keep_fp32": value}, [comment])) == {"keep_fp32": value}
