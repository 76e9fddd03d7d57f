import contextlib
import json
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtq.shared.errors import BadInput
from trtq.shared.formats.trtexec_times import TrtexecRound, parse_times, read_folder

repeatable = settings(derandomize=True, deadline=None, max_examples=40, database=None)

EXPORT = """[
  { "startEnqMs" : 200.5, "endEnqMs" : 200.75, "h2dMs" : 0.25, "computeMs" : 1, "d2hMs" : 0,
    "latencyMs" : 1.25 }
, { "startEnqMs" : 202, "endEnqMs" : 202.5, "h2dMs" : 0.5, "computeMs" : 2.0, "d2hMs" : 0,
    "latencyMs" : 2.5 }
]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_gives_its_times(encoding):
    assert parse_times(EXPORT.replace("\n", "\r\n").encode(encoding)) == TrtexecRound(
        compute_ms=(1, 2),
        timed_copies=True,
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[]", "no queries"),
        (b'{"computeMs": 1}', "a valid list"),
        (b"[1, 2]", "a valid dictionary"),
        (b'[{"count": 9}, {"name": "conv", "averageMs": 1}]', "computeMs.*required"),
        (b'[{"latencyMs": 1}]', "computeMs.*required"),
        (b'[{"computeMs": 1}, {}]', r"queries\[1\]"),
        (b'[{"computeMs": NaN}]', "finite"),
        (b'[{"computeMs": -nan}]', "not valid JSON.*line 1"),
        (b'[{"computeMs": -1}]', "greater than or equal to 0"),
        (b'[{"computeMs": true}]', "a valid number"),
        (b'[{"computeMs": "1"}]', "a valid number"),
        (b'[{"computeMs": 1e999}]', "finite"),
        (b'[{"computeMs": 1, "inMs": -1}]', "inMs"),
        (b'[{"computeMs": 1}, {"comp', "cut short"),
        (b"\x80\x81\x82", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(data, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        parse_times(data, "times.json")
    assert "times.json" in caught.value.message
    assert caught.value.hint


def test_a_folder_gives_one_round_a_json_file(tmp_path):
    with pytest.raises(BadInput, match=r"no \.json files"):
        read_folder(tmp_path)
    (tmp_path / "b.JSON").write_text(EXPORT)
    (tmp_path / "a.json").write_text('[{"computeMs": 3}]')
    (tmp_path / "._a.json").write_text("left by macOS")
    (tmp_path / "trtexec.log").write_text("a log")
    assert [each.median_ms for each in read_folder(tmp_path)] == [3, 1.5]


def test_a_missing_path_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="cannot read"):
        read_folder(tmp_path / "absent")


@repeatable
@given(st.lists(st.floats(1e-6, 1e6), min_size=1))
def test_times_come_back_as_written(times):
    parsed = parse_times(json.dumps([{"computeMs": ms} for ms in times]).encode())
    assert parsed == TrtexecRound(tuple(times))
    assert parsed.median_ms == statistics.median(times)


values = st.none() | st.booleans() | st.integers() | st.floats() | st.just([])
queries = st.dictionaries(st.sampled_from(["computeMs", "h2dMs", "d2hMs"]), values)


@repeatable
@given(st.binary() | st.lists(queries | values).map(lambda items: json.dumps(items).encode()))
def test_any_bytes_give_a_round_or_bad_input(data):
    with contextlib.suppress(BadInput):
        assert parse_times(data).median_ms >= 0
