import json
from pathlib import Path

import pytest

RECORDED = json.loads((Path(__file__).parents[1] / "data/timings.json").read_text())["rounds"]


@pytest.fixture
def exported(tmp_path):
    """The recorded BERT rounds as trtexec's files, in a folder for each version."""
    for version in ("1.4", "1.5"):
        (tmp_path / version).mkdir()
        for number, ms in enumerate(RECORDED[f"bert-6x384 {version}"]):
            (tmp_path / version / f"{number}.json").write_text(json.dumps([{"computeMs": ms}]))


def test_slower_candidate_exits_3_and_can_be_shown_again(trtq, exported):
    result = trtq.json("compare", "1.5", "1.4", code=3)
    assert result["verdict"] == "slower"
    assert 0.1 < result["interval"][0] < result["change"] < result["interval"][1] < 0.15
    assert "slower: The candidate takes 12.6% longer" in trtq("show", result["id"]).stdout


def test_stored_sides_and_options_to_run_do_not_mix(trtq, exported):
    done = trtq("compare", "1.5", "1.4", "--precision", "fp16", code=2)
    assert "two stored sides, or --model" in done.stderr
