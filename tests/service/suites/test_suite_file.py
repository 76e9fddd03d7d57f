from pathlib import Path

import pytest

from trtq.service.decisions.suite.file import read_suite
from trtq.shared.errors import BadInput

SUITE = """
precisions = ["fp32", "FP16"]
threshold = "5%"
[options]
dim = "length=128"
[[models]]
path = 'zoo\\bert.onnx'
shapes = ["batch=1", {batch = 8}]
toolchains = ["1.4", "1.5"]
gpus = ["H100"]
[[models]]
path = "resnet.onnx"
shapes = "input:0:1x3x224x224"
precisions = ["fp16"]
threshold = 0.1
"""


def read(text, encoding="utf-8", **overrides):
    Path("nightly.toml").write_bytes(text.encode(encoding))
    return read_suite("nightly.toml", overrides)


def test_cells_are_every_combination_and_a_models_keys_win():
    suite = read(SUITE)
    assert (suite.name, len(suite.cells)) == ("nightly", 9)
    bert, resnet = suite.cells[-2:]
    assert (bert.name, bert.model) == ("bert / batch=8 / fp16 / 1.5 / H100", "zoo/bert.onnx")
    assert bert.options["on"] == {"toolchain": "1.5", "gpu": "H100"}
    assert set(bert.options["dim"]) == {"length", "batch"}
    assert resnet.options["shapes"] == {"input:0": [1, 3, 224, 224]}
    assert (bert.threshold, resnet.threshold) == (0.05, 0.1)


def test_file_saved_on_windows_gives_the_same_cells():
    assert read(SUITE.replace("\n", "\r\n"), "utf-8-sig") == read(SUITE)


def test_onnx_runtime_cells_have_a_history_of_their_own():
    assert read("models = ['a.onnx']", runtime="onnxruntime").cells[0].name == "a / onnxruntime"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = '2%'", "'treshold' in .*Did you mean 'threshold'"),
        ("[[models]]\npath = 'a'\nprecision = 'fp16'", r"'models\[1\].precision'.*'precisions'"),
        ("[options]\nwarmup = 1", "'warmup' in 'options' .*Did you mean 'warmup_ms'"),
        ("[options]\ntoolchains = ['1.4']", "move it above"),
        ("streams = 2", r"move it under \[options\]"),
        ("toolchains = [1.10]", "'toolchains' .*in quotes"),
        ("precisions = ['fp61']", "'precisions' .*not one of fp32"),
        ("threshold = 2", "'threshold' .*such as 2% or 0.02"),
        ("rounds = 0", "'rounds' in"),
        ("gpus = []", "'gpus' .*is empty"),
        ("name = 'x'", "'models' .*at least one model"),
        ("[[models]]\nname = 'a'", r"'models\[1\]' .*has no path"),
        ("models = ['a/m.onnx', 'b/m.onnx']", "second cell named 'm'"),
        ("models = ['a']\nbaseline_toolchain = '1.4'", "not in the toolchains"),
        ("webhook = 'x'", "TRTQ_WEBHOOK_URL"),
    ],
)
def test_mistake_is_reported_with_its_key(text, message):
    with pytest.raises(BadInput, match=f"(?s){message}"):
        read(text)


@pytest.mark.parametrize("flag", [{"precision": "fp16"}, {"dim": "batch=2"}, {"on": "gpu=L4"}])
def test_flag_that_sets_what_a_list_varies_is_refused(flag):
    with pytest.raises(BadInput, match="were both given"):
        read(SUITE, **flag)


def test_example_suite_is_valid():
    assert len(read_suite(Path(__file__).parents[3] / "examples/nightly.toml").cells) == 8
