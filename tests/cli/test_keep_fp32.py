"""--keep-fp32 adds to a repair's nodes, wherever those come from."""

from pathlib import Path

from trtq.cli.flags import given_options
from trtq.service.decisions.suite.file import read_suite
from trtq.shared.options import Options

REPAIR = 'precision = "fp16"\nkeep_fp32 = ["large", "back"]'
ALL = ("large", "back", "mine")


def test_flag_adds_to_a_config_file():
    Path("repair.toml").write_text(REPAIR)
    given = given_options({"config": "repair.toml", "keep_fp32": ("back,mine",)})
    assert Options.of(given).keep_fp32 == ALL


def test_later_layer_adds_to_an_earlier_one():
    assert Options.of({"keep-fp32": "large,back"}, {"keep_fp32": ["mine"]}).keep_fp32 == ALL


def test_flag_adds_to_a_suites_file():
    Path("s.toml").write_text(f"models = ['a.onnx']\n[options]\n{REPAIR}")
    [cell] = read_suite("s.toml", {"keep_fp32": "mine"}).cells
    assert Options.of(cell.options).keep_fp32 == ALL
