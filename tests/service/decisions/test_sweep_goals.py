"""How a sweep chooses. The rounds are replayed, except where ONNX Runtime is named."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import faulty_models
from support.models import T, const, model, node, value
from support.models import write_batches as write_calibration
from trtq.cli.commands.sweep import render_sweep
from trtq.client import BadInput, NotFound
from trtq.shared.formats.grammar import split_list
from trtq.shared.model.measurements import STATISTICS, Energy, Memory
from trtq.shared.model.other_shapes import ends_to_verify
from trtq.shared.model.routing import Toolchain
from trtq.workers.admission import need_of
from trtq.workers.host.reservations import ALL

ON_CPU = {"runtime": "onnxruntime", "iterations": 3, "warmup_ms": 0, "layer_times": False}
MIB = 1 << 20
RTX = Toolchain(flavour="tensorrt_rtx", version="1.5")


@pytest.fixture
def sweep(replay, cases):
    """At batch N the median is about 0.42·√N ms, p99 is N ms, and memory is N·100 MiB.

    Only a round that runs alone measures its memory, and its times as loaded: `slow` times longer.
    """
    plain = replay.benchmark

    def benchmark(spec, plot, worker):
        batch = spec.plan.shapes["image"][0]
        found = plain(spec, plot | {"factor": batch**0.5 * plot.get("factor", 1)}, worker)
        joules, guess = {1: 3, 4: 8, 16: 40}[batch], plot.get("neighbours", not spec.alone)
        energy = Energy(
            joules_per_sample=joules / batch,
            joules_per_inference=joules,
            batch=batch,
            watts=300,
            seconds=3,
            inferences=900 // joules,
        )
        more = {
            "latency": found.latency.model_copy(update={"p99": plot.get("p99", batch)}),
            "memory": Memory(
                total=batch * (10 if guess else 100) * MIB,
                activations=0,
                buffers=0,
                estimated=guess,
            ),
            "percentiles": {f"{p:g}": 2 * batch for p in spec.options.percentiles},
            "energy": energy if spec.options.energy else None,
        }
        times = more["latency"].model_dump(include=set(STATISTICS))
        times |= {f"p{name}": ms for name, ms in more["percentiles"].items()}
        slow = {} if guess else {name: ms * plot.get("slow", 1) for name, ms in times.items()}
        return found.model_copy(update=more | {"as_loaded_ms": slow})

    def run(**options):
        usual = {"batches": [1, 4, 16], "precisions": ["fp32"], "rounds": 2}
        return replay.client.sweep(cases / "convnet.onnx", **usual | options)

    replay.benchmark = benchmark
    return run


@pytest.mark.parametrize(
    ("goal", "batch", "words"),
    [
        ({"max_latency_ms": 5}, 16, "highest throughput within 5 ms:"),
        ({"max_latency_ms": {"p99": 5}}, 4, "(p99 4.000 ms, p99 as loaded 4.000 ms)"),
        ({"max_latency_ms": {"p99": 5, "P50": 0.6}}, 1, "within 5 ms at p99 and 0.6 ms"),
        ({"max_latency_ms": {"p99.90": 5}}, 1, "(p99.9 2.000 ms, "),
        ({"max_memory": 400 * MIB}, 4, "within 400.0 MiB of GPU memory"),
        ({"minimize": "energy"}, 4, "(2 J a sample)"),
        ({"minimize": "energy", "max_memory": 399 * MIB}, 1, "lowest energy"),
        ({"minimize": "latency"}, 1, "lowest latency"),
    ],
)
def test_the_winner_is_the_best_within_every_limit(sweep, goal, batch, words):
    result = sweep(**goal)
    assert (result.winner, result.exit_code) == (f"batch {batch} / fp32", 0)
    assert words in result.reason


def test_a_tail_must_hold_in_every_fresh_round(sweep, replay, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    replay.script = lambda spec, version: {"p99": 5.5} if replay.benchmarks == 3 else {}
    result = sweep(max_latency_ms={"p99": 5})
    assert result.winner == "batch 1 / fp32"
    assert [trial.over for trial in result.trials] == [(), ("p99",), ("p99",)]
    render_sweep(result)
    assert "fresh rounds, over the limit (p99)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_latency_ms": {"p101": 5}}, "'p101' is not a statistic"),
        ({"max_latency_ms": {"p97": 5}, "vary": {"percentiles": [1, 2]}}, "every trial"),
        ({"max_latency_ms": {"p99": float("nan")}}, "cannot be nan"),
        ({"max_latency_ms": {"p50": 1, "median": 2}}, "two limits"),
        ({"max_memory": 0}, "cannot be 0"),
        ({"minimize": "cost"}, "cannot minimize"),
        ({"max_memory": MIB, "runtime": "onnxruntime"}, "uses the CPU"),
        ({"minimize": "energy", "runtime": "onnxruntime"}, "energy cannot be judged"),
        ({"repair": True, "verify": False}, "--no-verify"),
        ({"repair": True, "vary": {"verify": [True, False]}}, "--no-verify"),
        ({"vary": {"save_engine": ["a.plan", "b.plan"]}}, "needs one result"),
    ],
)
def test_a_goal_that_cannot_be_judged_is_refused(sweep, options, words):
    with pytest.raises(BadInput, match=words):
        sweep(**options)


def test_a_sweep_can_vary_the_build_route(sweep):
    found = sweep(batches=[1], vary={"build_route": split_list("default,-a=on -b:c=2")})
    assert [trial.options["build_route"] for trial in found.trials] == [None, "-a=on -b:c=2"]


def test_no_axis_and_no_repair_is_dropped_without_a_word(sweep):
    both = sweep(batches=[1], vary={"precision": ["fp16", "fp32"]})
    assert [trial.name for trial in both.trials] == ["batch 1 / fp32", "batch 1 / fp16"]
    assert "--repair was not used" in sweep(batches=[1], repair=True).notes[0]
    assert "--label changes nothing" in sweep(batches=[1], vary={"label": ["a", "b"]}).notes[0]


@pytest.mark.parametrize(
    ("goal", "lacking"),
    [
        ({"max_memory": 400 * MIB}, "GPU memory"),
        ({"minimize": "memory"}, "GPU memory"),
        ({"max_latency_ms": 5}, "latency as loaded"),
    ],
)
def test_what_a_round_could_not_measure_beside_others_never_passes(sweep, replay, goal, lacking):
    replay.script = lambda spec, version: {"neighbours": True}
    result = sweep(batches=[1], **goal)
    assert (result.winner, result.exit_code) == (None, 4)
    assert f"its {lacking} was not measured" in result.reason


@pytest.mark.parametrize(("statistic", "ms"), [("median", 0.88), ("p99", 4.2), ("p99.9", 8.4)])
def test_a_latency_limit_must_hold_in_the_gpus_slower_state_too(
    sweep, replay, capsys, monkeypatch, statistic, ms
):
    monkeypatch.setenv("COLUMNS", "200")
    assert sweep(max_latency_ms={statistic: ms}).winner == "batch 4 / fp32"
    replay.script = lambda spec, version: {"slow": 1.07}
    result = sweep(max_latency_ms={statistic: ms})
    assert (result.winner, result.trials[1].over) == ("batch 1 / fp32", (statistic,))
    assert result.trials[1].latencies_ms[statistic] < ms < result.trials[1].as_loaded_ms[statistic]
    render_sweep(result)
    assert f"{statistic} as loaded" in capsys.readouterr().out
    assert "as loaded" in replay.client.report(result.id, "report.html").read_text()


def test_a_limit_on_the_median_must_hold_in_every_fresh_round(sweep, replay):
    replay.script = lambda spec, version: (
        {"factor": 1.2, "slow": 0.5} if replay.benchmarks == 1 else {}
    )
    assert sweep(batches=[1], max_latency_ms=0.48).winner is None


def test_fresh_rounds_take_enough_samples_to_reach_a_percentile(sweep, replay):
    result = sweep(batches=[1], max_latency_ms={"p99.9": 5}, iterations=300)
    spec = replay.client.context.store.records.spec
    taken = [spec(job.id).options.iterations for job in replay.client.run(result.id).jobs]
    assert taken == [300] * 2 + [1000] * 4


def test_a_round_has_the_gpu_to_itself_only_where_the_goal_needs_that(sweep, replay):
    def alone(**goal):
        records, worker = replay.client.context.store.records, replay.workers[0]
        specs = [records.spec(job.id) for job in records.run(sweep(batches=[1], **goal).id).jobs]
        return [need_of(s, RTX, worker.gpu, 0).gpu == ALL for s in specs if s.kind == "benchmark"]

    assert alone() == [False, False, False]
    assert alone(max_latency_ms=5) == [False, True, True]
    assert alone(max_memory=400 * MIB) == [True, True, True]


@pytest.mark.parametrize("minimize", [None, "latency"])
def test_equal_trials_are_a_tie_and_the_first_stands_for_them(sweep, replay, minimize):
    replay.script = lambda spec, version: {"factor": {1: 1, 2: 0.99, 3: 2}[spec.options.seed]}
    result = sweep(batches=[1], vary={"seed": [1, 2, 3]}, minimize=minimize)
    first, second, _ = result.trials
    assert (result.winner, result.tied, result.exit_code) == (first.name, (second.name,), 0)
    assert first.confirmation and second.confirmation
    assert result.reason.startswith("There is a tie for ") and " has the " not in result.reason
    assert "tie <span>" in replay.client.report(result.id, "report.html").read_text()


@pytest.mark.parametrize(("rounds", "tied"), [(2, 1), (6, 0)])
def test_more_rounds_settle_a_tie(sweep, replay, rounds, tied):
    replay.script = lambda spec, version: {"factor": {1: 1, 2: 0.96}[spec.options.seed]}
    result = sweep(batches=[1], vary={"seed": [1, 2]}, rounds=rounds)
    assert (result.winner, len(result.tied)) == (result.trials[1].name, tied)


@pytest.mark.parametrize("verified_rounds", [0, 1], ids=["screened", "confirmed"])
def test_an_engine_that_was_not_verified_never_wins(sweep, replay, verified_rounds):
    def script(spec, version):
        is_late = replay.benchmarks >= 3 * verified_rounds
        return {"verified": None} if spec.plan.shapes["image"][0] == 16 and is_late else {}

    replay.script = script
    result = sweep()
    assert result.winner == "batch 4 / fp32" and "not verified" in result.trials[2].dropped
    replay.script = lambda spec, version: {"verified": None}
    result = sweep(verify=False)
    assert (result.winner, result.exit_code) == (None, 4) and result.trials[0].throughput


def test_precisions_that_a_cpu_only_imitates_are_not_ranked(client, cases):
    linear = cases / "linear.onnx"
    result = client.sweep(linear, precisions=["all"], rounds=1, **ON_CPU)
    assert [trial.options["precision"] for trial in result.trials] == ["fp32"]
    assert "fp16 and bf16 cannot be ranked" in str(result.notes)
    with pytest.raises(BadInput, match="fp16 cannot be ranked"):
        client.sweep(linear, precision="fp16", **ON_CPU)


def test_a_sweep_that_can_measure_nothing_builds_nothing(client, cases):
    with pytest.raises(BadInput, match="there is no GPU"):
        client.sweep(cases / "convnet.onnx")
    assert client.jobs() == []


def test_a_sweeps_id_means_its_winner(sweep, replay):
    client, result = replay.client, sweep(max_latency_ms={"p99": 5})
    repro = client.repro(result.id)
    assert "image:4x3x32x32" in repro.command and result.winner in repro.notes[0]
    engine = client.engine(result.id)
    assert (
        engine.id == result.trials[1].engine_id == client.set_name("prod", result.id).engines[0].id
    )
    client.download(result.id, "best.plan")
    assert Path("best.plan").read_text() == engine.job_id
    lost = sweep(batches=[1], max_latency_ms=0.001)
    with pytest.raises(NotFound, match="has no winner"):
        client.repro(lost.id)
    stopped = client.cancel(sweep(detach=True).id)
    with pytest.raises(NotFound, match="before it could decide"):
        client.repro(stopped.id)


@pytest.mark.parametrize(("jobs_done", "winner"), [(0, "batch 4 / fp32"), (6, "batch 16 / fp32")])
def test_a_cancelled_job_leaves_the_winner_open_until_a_retry(sweep, replay, jobs_done, winner):
    client, run = replay.client, sweep(detach=True)
    for _ in range(jobs_done):
        replay.run_next(run.id)
    client.cancel(client.run(run.id).jobs[-1].id)
    ended = client.wait(run.id)
    assert (ended.decision["winner"], ended.exit_code) == (winner, 4)
    assert "not final, since 'batch 16 / fp32' did not run in full" in ended.decision["reason"]
    assert "not final" in client.repro(run.id).notes[0]
    again = client.retry(run.id)
    assert (again.decision["winner"], again.exit_code) == ("batch 16 / fp32", 0)


def test_all_precisions_are_tried_and_those_left_out_are_named(sweep, tmp_path):
    result = sweep(batches=[1], precisions=["all"], rounds=1)
    assert [trial.options["precision"] for trial in result.trials] == ["fp32", "fp16", "bf16"]
    assert "need --calibration-data" in result.notes[0]
    data = write_calibration(tmp_path / "data", 1)
    result = sweep(batches=[1], precisions=[], rounds=1, calibration_data=data)
    assert [t.options["precision"] for t in result.trials] == ["fp32", "fp16", "int8", "fp8"]


@pytest.mark.parametrize("axis", ["batch", None])
@pytest.mark.parametrize("own_inputs", [False, True])
def test_a_dynamic_batch_starts_at_1_and_is_timed_at_its_size(replay, axis, own_inputs):
    inputs, outputs = [value("x", T.FLOAT, [axis, 8])], [value("y", T.FLOAT, [axis, 8])]
    onnx.save(model([node("Add", ["x", "b"], ["y"])], inputs, outputs, [const("b", 1)]), "m.onnx")
    np.savez("x.npz", x=np.ones((3, 8), "f"))
    options = {"precision": "fp32", "rounds": 1, "inputs": "x.npz" if own_inputs else None}
    result = replay.client.sweep("m.onnx", batches=[16], dynamic_batch=True, **options)
    spec = replay.client.engine(result.id).spec
    assert (spec.profile, spec.plan.shapes) == ({"x": ((1, 8), (16, 8), (16, 8))}, {"x": (16, 8)})
    assert [end.end for end in ends_to_verify(spec)] == ["min", "opt"]
    if not own_inputs:
        again = replay.client.submit("m.onnx", **spec.requested)
        assert replay.client.engine(again.id).spec.plan == spec.plan
    assert "--minShapes=x:1x8" in replay.client.repro(result.id).command


@pytest.mark.slow
def test_on_onnx_runtime_one_repair_mends_every_batch_size(client, capsys):
    proto = faulty_models.with_an_outlier()
    for tensor in (*proto.graph.input, *proto.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    # The spike has 32 rows, and is cut to the batch.
    [spike] = [each for each in proto.graph.node if each.name == "spike"]
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0]), "start"))
    proto.graph.node.insert(0, node("Shape", ["x"], ["rows"], end=1))
    proto.graph.node.insert(1, node("Slice", [spike.input[1], "start", "rows"], ["cut"]))
    spike.input[1] = "cut"
    onnx.save(proto, "m.onnx")
    Path("data").mkdir()
    np.savez("data/0.npz", x=np.random.default_rng(0).uniform(-1, 1, (32, 32)))
    result = client.sweep(
        "m.onnx",
        batches=[16, 32],
        precisions=["int8"],
        calibration_data="data",
        repair=True,
        max_latency_ms={"p99.9": 60_000},
        rounds=1,
        **ON_CPU,
    )
    assert [bool(trial.dropped) for trial in result.trials] == [True, True, False, False]
    assert [trial.options["keep_fp32"] for trial in result.trials[2:]] == [["dense2"]] * 2
    assert result.winner.endswith("/ int8 / repaired") and result.exit_code == 0
    assert sum(job.kind == "survey" for job in client.run(result.id).jobs) == 1
    render_sweep(result)
    shown = capsys.readouterr().out
    assert "--keep-fp32 dense2" in shown


def test_a_trial_has_one_figure_in_the_sweep_and_in_a_comparison(replay, model, capsys):
    lucky, client = iter([0.5, 0.9]), replay.client
    replay.luck = lambda engine: next(lucky, 1)
    replay.script = lambda spec, version: {"factor": 3 if spec.precision == "fp16" else 1}
    result = client.sweep(model, batches=[1], precisions=["fp32", "fp16"])
    found = client.comparison(*(f"{result.id}:{trial.name}" for trial in result.trials))
    sides = [(len(side.rounds), side.ms) for side in (found.baseline, found.candidate)]
    confirmed, screened = (pytest.approx(trial.latency_ms) for trial in result.trials)
    assert sides == [(3, confirmed), (1, screened)]
    render_sweep(result)
    assert capsys.readouterr().out.count("only screened") == 1
    page = client.report(result.id, "page.html").read_text()
    assert re.findall("<small>(3 fresh rounds|only screened)<", page) == [
        "3 fresh rounds",
        "only screened",
    ]


def test_a_sweeps_id_is_compared_as_the_trial_that_it_chose(sweep, replay):
    chose_16, chose_4 = sweep(max_latency_ms=5), sweep(max_latency_ms={"p99": 5})
    compared = replay.client.compare(chose_16.id, chose_4.id)
    assert compared.baseline.label.endswith("(batch 16 / fp32)")
    assert compared.candidate.label.endswith("(batch 4 / fp32)")
