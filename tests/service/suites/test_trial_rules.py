"""A pull request cannot pass by changing the rules that judge it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support.datasets import save_classifier, write_data_set, write_labels
from support.faulty_models import with_an_outlier
from trtq.client import BadInput

ROUNDS = "rounds = 3\n"
ONE_CELL = "shapes = ['batch=1']"
ON_CPU = {"runtime": "onnxruntime", "iterations": 3, "warmup_ms": 0, "layer_times": False}


@pytest.fixture
def trial(replay, suite):
    """Runs a night by the file `before`, and then a trial by the file `after` that goes as `plot`."""

    def run(before, after, plot=None, rest=(ONE_CELL, ONE_CELL), **flags):
        replay.client.run_suite(suite(ROUNDS + before, rest[0]))
        replay.script = lambda spec, version: plot or {}
        return replay.client.run_suite(suite(ROUNDS + after, rest[1]), trial=True, **flags)

    return run


@pytest.mark.parametrize(
    ("after", "plot", "verdict", "said"),
    [
        ("threshold = '99%'", {"factor": 1.5}, "slower", "threshold from 0.02 to 0.99"),
        ("ignore_outputs = true", {"outputs": 2.0}, "broken", "ignore_outputs from false to true"),
    ],
)
def test_looser_file_is_judged_by_the_baselines_rules_and_every_report_says_so(
    trial, after, plot, verdict, said
):
    result = trial("", after, plot, markdown="report.md", junit="report.xml")
    assert (result.counts, result.exit_code) == ({verdict: 1}, 3)
    assert said in result.notes[0] and said in result.cells[0].changed_rules[0]
    for report in ("report.md", "report.xml"):
        assert said in Path(report).read_text().replace("\\", "")


def test_stricter_file_is_judged_by_its_own_rules(trial):
    result = trial("threshold = '50%'", "threshold = '5%'", {"factor": 1.3})
    assert result.counts == {"slower": 1} and "is held to 0.05" in result.notes[0]


@pytest.mark.parametrize(
    ("before", "after", "option", "applied"),
    [
        ("", "verify = false", "verify", True),
        ("verify_range = true", "", "verify_range", True),
        ("", "verify_launches = 1", "verify_launches", None),
        ("", "verify_launches = 500", "verify_launches", 500),
        ("", "rtol = 9", "rtol", None),
        ("", "rtol = 1e-4", "rtol", 1e-4),
        ("rtol = 1e-4", "", "rtol", 1e-4),
        ("", "atol = 9", "atol", None),
        ("atol = 0", "atol = 9", "atol", 0),
        ("require = 'snr>=9'", "", "require", ("snr>=9",)),
        ("require = 'snr>=9'", "require = 'snr>=1'", "require", ("snr>=9", "snr>=1")),
        ("", "metric_outputs = 'logits'", "metric_outputs", ()),
        ("", "unmark_outputs = 'logits'", "unmark_outputs", ()),
    ],
)
def test_jobs_check_by_the_stricter_option(replay, trial, before, after, option, applied):
    result = trial(f"[options]\n{before}", f"[options]\n{after}")
    records = replay.client.context.store.records
    specs = [records.spec(job.id) for job in records.run(result.id).jobs]
    assert {getattr(spec.options, option) for spec in specs} == {applied}
    assert f"changes {option} from" in result.notes[0]


def test_flags_loosen_nothing_either(replay, trial):
    job = replay.client.run(trial("", "", verify=False).id).jobs[0]
    assert replay.client.context.store.records.spec(job.id).options.verify


def test_coarser_precision_does_not_widen_the_tolerance_on_the_baselines_outputs(replay, suite):
    replay.client.run_suite(file := suite(rest=ONE_CELL))
    replay.script = lambda spec, version: {"outputs": 1.1} if spec.precision == "bf16" else {}
    assert replay.client.run_suite(file, trial=True, precision="bf16").counts == {"broken": 1}


def test_unchanged_rules_pass_without_a_word(trial):
    rules = "threshold = '10%'\n[options]\nrtol = 0.02\nrequire = 'snr>=9'"
    result = trial(rules, rules)
    assert (result.exit_code, result.notes) == (0, ())


def test_looser_rules_hold_once_a_night_that_had_them_is_promoted(replay, suite):
    client, lax = replay.client, ROUNDS + "threshold = '99%'"
    client.run_suite(suite())
    client.promote(client.run_suite(suite(lax)).id)
    replay.script = lambda spec, version: {"factor": 1.3}
    assert client.run_suite(suite(lax), trial=True).exit_code == 0


@pytest.mark.parametrize("cells", [[], ["convnet"]])
def test_removed_cell_is_missing_if_it_was_asked_for(trial, cells):
    both, rules = "shapes = ['batch=1', 'batch=2']", "threshold = '10%'"
    result = trial(rules, rules, rest=(both, ONE_CELL), cells=cells)
    assert (result.counts, result.exit_code) == ({"same": 1, "missing": 1}, 4)


VERSIONS = "toolchains = ['1.3', '1.4']"
AGAINST = "baseline_toolchain = '1.3'\nthreshold = '10%'\n"


def test_removed_cell_that_was_judged_against_another_is_missing(trial):
    result = trial(AGAINST, AGAINST, rest=(VERSIONS, "toolchains = ['1.3']"))
    assert [(cell.name, cell.verdict) for cell in result.cells][1] == ("convnet / 1.4", "missing")


def test_cell_that_is_judged_against_another_keeps_its_threshold(replay, suite):
    replay.client.run_suite(suite(ROUNDS + AGAINST, VERSIONS))
    replay.script = lambda spec, version: {"factor": 1.5 if version == "1.4" else 1}
    lax = suite(ROUNDS + AGAINST.replace("10%", "99%"), VERSIONS)
    assert replay.client.run_suite(lax, trial=True).counts == {"same": 1, "slower": 1}


def test_cell_cannot_leave_its_baseline_for_another_cell(trial):
    result = trial("threshold = '10%'", AGAINST, rest=(VERSIONS, VERSIONS))
    assert [cell.verdict for cell in result.cells] == ["same", "incomparable"]
    assert "baseline_toolchain" in result.cells[1].reason


@pytest.mark.parametrize("is_trial", [True, False])
def test_faster_kind_of_gpu_is_no_pass(replay, suite, is_trial):
    replay.client.run_suite(suite(rest=ONE_CELL))
    replay.workers.append(replay.offer("gpu1", "NVIDIA B200"))
    replay.script = lambda spec, version: {"factor": 0.5}
    [cell] = replay.client.run_suite(suite(rest=ONE_CELL), trial=is_trial, on="gpu=B200").cells
    assert cell.verdict == "incomparable" and "NVIDIA H200 against NVIDIA B200" in cell.reason


def test_cell_whose_baseline_was_verified_must_still_be_verifiable(trial):
    plot = {"verified": None, "cause": "reference_cannot_run"}
    assert trial("threshold = '10%'", "threshold = '10%'", plot).counts == {"unverified": 1}


def test_other_data_is_no_pass_and_a_requirement_cannot_lose_its_labels(replay):
    save_classifier()
    write_labels(write_data_set([2, 2, 2]))
    rules = f"{ROUNDS}threshold = '10%'\nmodels = ['model.onnx']\n[options]\ninputs = 'data'\n"
    (file := Path("s.toml")).write_text(rules + "labels = 'labels.txt'\nrequire = 'top1>=0.1'")
    replay.client.run_suite(file)
    assert replay.client.run_suite(file, trial=True).exit_code == 0
    np.savez(max(Path("data").iterdir()), x=np.zeros((2, 16), "f"))
    [cell] = replay.client.run_suite(file, trial=True).cells
    assert cell.verdict == "incomparable" and "the data set or its labels" in cell.reason
    file.write_text(rules)
    with pytest.raises(BadInput, match=r"held to its baseline's rules.*needs labels"):
        replay.client.run_suite(file, trial=True)


@pytest.mark.slow
def test_new_requirement_excuses_no_output_from_its_check(client):
    onnx.save(with_an_outlier(), "m.onnx")
    np.savez("x.npz", x=np.random.default_rng(0).uniform(-1, 1, (32, 32)))
    (file := Path("s.toml")).write_text("rounds = 1\nignore_outputs = true\nmodels = ['m.onnx']")
    client.run_suite(file, **ON_CPU)
    wrong = {"precision": "int8", "calibration_data": "x.npz", "require": "cosine>=-1"}
    [cell] = client.run_suite(file, trial=True, **wrong, **ON_CPU).cells
    assert cell.verdict == "broken" and "a requirement that the baseline lacks" in cell.reason
