"""A run's command is checked by running it: it must ask for the very same work."""

import shlex
import shutil

import click
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from support.seeding import Seeder, decide, open_plan
from trtq.cli.flags import RunCommand, given_options, option_flags
from trtq.cli.main import trtq
from trtq.service.decisions.sweep.result import Sweep, Trial
from trtq.service.exports.commands import repeat_cell, repeat_run
from trtq.shared.formats.grammar import split_list
from trtq.shared.options import Options
from trtq.shared.options.spelling import flags_for
from trtq.storage.plans import Decided

ORT = "--runtime onnxruntime --iterations 2 --warmup-ms 0"


def test_options_of_every_type_come_back_from_their_flags():
    asked = Options.of(
        {
            "shapes": {"x:0": (1, 3), "a,b": (), "it's": (2,)},
            "dim": {"batch": (1, 4, 8), "n": (2, 2, 2)},
            "profiles": ["batch=1:2:3", {"min_shapes": {"x": (1, 2)}}],
            "keep_fp32": ["op:Softmax", "/a/b,c", "-odd name"],
            "require": ["cosine>=0.99"],
            "dimension_names": "x:batch//h",
            "dynamic_ranges": "x:-1..2.5",
            "tactic_sources": "+cublas,-cudnn",
            "memory_pools": "workspace:1G",
            "on": {"gpu": "NVIDIA H200", "toolchain": "1.4"},
            "each": "gpu,toolchain",
            "max_aux_streams": -1,
            "duration": 2,
            "rtol": 1e-5,
            "percentiles": [50, 99.9],
            "verify": False,
            "tf32": False,
            "refittable": True,
            "label": "--help; $(x)",
        }
    )
    command = RunCommand("x", params=option_flags())
    with click.Context(command) as context:
        command.parse_args(context, flags_for(asked.given()))
    assert Options.of(given_options(context.params)) == asked


@pytest.fixture
def start(client, cases, monkeypatch):
    """Runs a command line, and returns the run that it made. With `detach`, nothing works on it."""
    monkeypatch.setattr("trtq.workers.foreground.Foreground.detach", lambda *_: None)
    for name in ("linear.onnx", "convnet.onnx"):
        shutil.copy(cases / name, name)

    def start(line, detach=True):
        words = [*shlex.split(line)[1:], *["--detach"] * detach]
        assert not CliRunner().invoke(trtq, words, catch_exceptions=False).exit_code, line
        return client.run("last")

    return start


@pytest.mark.parametrize(
    "line",
    [
        "submit convnet.onnx --dim batch=1:2:4 --precision fp16 --rounds 2 --label 'a b'",
        "build linear.onnx --optimization-level 1 --each toolchain",
        "check linear.onnx",
        f"compare --model linear.onnx --precision fp32 --precision fp16 --threshold 5% {ORT}",
        f"compare --model linear.onnx --model linear.onnx --rounds 2 --ignore-outputs {ORT}",
        "compare --model linear.onnx --toolchain rtx --toolchain tensorrt-rtx --max-rounds 4",
        "bisect linear.onnx --toolchain rtx,tensorrt-rtx --precision fp16 --threshold 3%",
        "suite run s.toml --trial --cell linear",
    ],
)
def test_the_command_of_a_run_asks_for_the_same_work(start, client, tmp_path, line):
    (tmp_path / "s.toml").write_text("models = ['linear.onnx']\nrounds = 1")
    store = client.context.store

    def work(run):
        stored = store.plans.get(run.id)
        specs = [store.records.spec(job.id) for job in run.jobs]
        return run.name, run.trial, specs, stored and stored.plan

    first = start(f"trtq {line}")
    asked, command = work(first), repeat_run(store, first).command
    second = start(command + " --fresh" * (first.kind == "suite"))  # Or it would join the first.
    assert first.id != second.id and work(second) == asked


@pytest.mark.parametrize(
    "line",
    [
        "submit convnet.onnx",
        "submit convnet.onnx --dim batch=1:3:8",
        "compare --model convnet.onnx --precision fp32 --precision fp16",
        "bisect convnet.onnx --toolchain rtx,tensorrt-rtx",
    ],
)
def test_a_command_gives_the_range_that_came_from_its_inputs(start, client, tmp_path, line):
    store, (tensor,) = client.context.store, onnx.load("convnet.onnx").graph.input
    sizes = [each.dim_value for each in tensor.type.tensor_type.shape.dim[1:]]
    (folder := tmp_path / "INPUTS").mkdir()
    for rows in (2, 4):
        np.savez(folder / f"{rows}.npz", **{tensor.name: np.ones((rows, *sizes), "f")})
    first = start(f"trtq {line} --inputs INPUTS")
    plan = store.records.spec(first.jobs[0].id).plan
    for repetition in (repeat_run(store, first), repeat_cell(store, first.jobs)):
        again = store.records.spec(start(repetition.command).jobs[0].id).plan
        assert (again.profiles, again.shapes) == (plan.profiles, plan.shapes)


@pytest.mark.parametrize(
    "varied",
    [
        "memory_pools=workspace:1G,workspace:2G",
        "keep_fp32=op:Relu,/a/*",
        "tactic_sources=+cublas,-cudnn",
        "build_route=default,-a=b",
        "on=gpu=H100,gpu=L4",
        "require=cosine>=0.9",
        "tf32=true,false",
    ],
)
def test_a_sweep_is_repeated_with_the_values_that_it_varied(client, varied):
    def tried(text):
        name, _, values = text.partition("=")
        return [Options.of({name: value}) for value in split_list(values)]

    with Seeder(store := client.context.store) as seed:
        run_id = seed.run((), kind="sweep")
    shown = (each.model_dump(mode="json", exclude_unset=True) for each in tried(varied))
    trials = [Trial(name=str(options), options=options) for options in shown]
    decide(store, run_id, Decided(Sweep(id=run_id, model="m.onnx", trials=trials, reason="")))
    *_, flag, again = shlex.split(repeat_run(store, client.run(run_id)).command)
    assert flag == "--vary" and tried(again) == tried(varied)


def test_a_cut_of_a_shrink_is_not_passed_off_as_the_whole_model(client):
    with Seeder(store := client.context.store) as seed:
        run_id = seed.run(kind="shrink")
    open_plan(store, run_id)
    assert repeat_cell(store, client.run(run_id).jobs) is None


def test_a_sweep_and_one_of_its_trials_can_be_repeated(start, client):
    store = client.context.store
    line = f"trtq sweep convnet.onnx --batch 2 --vary seed=1,2 --rounds 1 {ORT}"
    goal = "--max-latency 9s --max-latency p99.9=10s --minimize latency --repair --dynamic-batch"
    first = start(f"{line} {goal} --no-layer-times", detach=False)
    second = start(repeat_run(store, first).command)
    assert store.plans.get(first.id).plan == store.plans.get(second.id).plan
    [again] = start(repeat_cell(store, first.jobs[1:2]).command).jobs
    asked = store.records.spec(first.jobs[1].id).options.replace(rounds=None)
    assert store.records.spec(again.id).options == asked
