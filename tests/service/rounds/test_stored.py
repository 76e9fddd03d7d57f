import json
from pathlib import Path

import pytest

from trtq.client import BadInput, NotFound
from trtq.service.decisions.registry import read_decision
from trtq.service.exports.commands import repeat_run
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import Spreads
from trtq.shared.model.measurements import Memory, TwoSpeeds


def measure(replay, model, plot=None, rounds=3, **options):
    replay.script = lambda spec, version: plot or {}
    return replay.client.submit(model, rounds=rounds, **options).id


def folder(path, times, **more):
    path.mkdir()
    for number, ms in enumerate(times):
        (path / f"{number}.json").write_text(json.dumps([{"computeMs": ms, **more}] * 3))
    return path


def test_slower_run_is_saved_with_what_differs_and_the_layer_at_fault(replay, model):
    before = measure(replay, model, on={"toolchain": "1.5"})
    after = measure(replay, model, {"factor": 1.2}, on={"toolchain": "1.4"}, optimization_level=5)
    result = replay.client.compare(before, after)
    assert (result.verdict, result.exit_code) == ("slower", 3)
    assert result.interval[0] < 0.2 < result.interval[1]
    assert [(d.name, d.baseline, d.candidate) for d in result.differences] == [
        ("--optimization-level", "default", "5"),
        ("runtime", "tensorrt-rtx-1.5", "tensorrt-rtx-1.4"),
    ]
    assert result.layers[0].label == "attention"
    assert (result.candidate.build_seconds, result.candidate.engine_bytes) == (2, 1000)
    assert read_decision(replay.client.run("last").decision) == result


def test_last_passes_over_a_comparison_of_stored_runs(replay, model):
    run = measure(replay, model, rounds=1)
    replay.client.compare(run, "last")
    assert replay.client.set_baseline("release", "last").run_id == run


def test_comparison_saves_nothing(replay, model):
    run = measure(replay, model)
    assert replay.client.comparison(run, run).id is None
    assert replay.client.run("last").id == run


@pytest.mark.parametrize(("factor", "verdict"), [(2, "slower"), (1.04, "inconclusive")])
def test_single_runs_get_a_verdict_only_when_far_apart(replay, model, factor, verdict):
    before = measure(replay, model, rounds=None)
    after = measure(replay, model, {"factor": factor}, rounds=None)
    result = replay.client.comparison(before, after)
    assert result.verdict == verdict
    assert "cautious default" in result.reason


def test_single_runs_borrow_the_spread_of_earlier_runs(replay, model):
    measure(replay, model, rounds=20)
    before, after = (measure(replay, model, {"factor": f}, rounds=1) for f in (1, 1.08))
    result = replay.client.comparison(before, after)
    assert result.verdict == "slower"
    assert "earlier runs" in result.reason


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"dim": "batch=2"}, "shapes"),
        ({"seed": 1}, "inputs"),
        ({"cuda_graph": False}, "CUDA graph"),
    ],
)
def test_sides_measured_differently_are_incomparable(replay, model, options, named):
    before, after = measure(replay, model, rounds=1), measure(replay, model, rounds=1, **options)
    result = replay.client.comparison(before, after)
    assert (result.verdict, result.change, result.exit_code) == ("incomparable", None, 4)
    assert f"different {named} (" in result.reason


@pytest.mark.parametrize(
    "plot", [{"build_fails": True}, {"fails": "verification_failed"}, {"outputs": 1.1}]
)
def test_wrong_candidate_is_broken_however_fast(replay, model, plot):
    before = measure(replay, model, rounds=1)
    after = measure(replay, model, plot | {"factor": 0.6}, rounds=1)
    result = replay.client.comparison(before, after)
    assert (result.verdict, result.exit_code) == ("broken", 3)


def test_outputs_may_move_within_the_coarser_sides_tolerance(replay, model):
    fine = measure(replay, model, rounds=1)
    moved = measure(replay, model, {"outputs": 1.02}, rounds=1)
    coarse = measure(replay, model, {"outputs": 1.02}, rounds=1, precision="fp16")
    assert replay.client.comparison(fine, moved).verdict == "broken"
    assert replay.client.comparison(fine, moved, ignore_outputs=True).verdict == "inconclusive"
    assert replay.client.comparison(fine, coarse).verdict == "inconclusive"
    assert replay.client.comparison(coarse, fine).verdict == "inconclusive"


def test_failed_baseline_or_lost_worker_is_not_held_against_the_candidate(replay, model):
    good = measure(replay, model, rounds=1)
    failed = measure(replay, model, {"build_fails": True}, rounds=1)
    lost = measure(replay, model, {"fails": "worker_lost"}, rounds=1)
    assert "baseline itself is broken" in replay.client.comparison(failed, good).reason
    assert replay.client.comparison(good, lost).verdict == "inconclusive"


def test_side_may_be_a_job_a_cell_or_a_named_baseline(replay, model):
    replay.script = lambda spec, version: {"factor": 2 if version == "1.5" else 1}
    client = replay.client
    run = client.submit(model, each="toolchain")
    with pytest.raises(BadInput, match="several cells"):
        client.comparison(run.id, run.id)
    client.set_baseline("release", "last:1.4")
    assert client.comparison("last:1.4", "last:1.5").verdict == "slower"
    assert client.comparison("release", run.jobs[-1].id).verdict == "slower"
    with pytest.raises(NotFound, match="Did you mean 'release'"):
        client.comparison("relaese", "last:1.5")


def test_trtexec_folder_compares_with_a_run(replay, model, tmp_path):
    old = folder(tmp_path / "old", [0.376, 0.377, 0.376])
    assert replay.client.comparison(old, measure(replay, model)).verdict == "slower"


def test_trtexecs_times_are_held_against_the_gpus_state_as_loaded(replay, model, tmp_path):
    def measured(**changes):
        replay.benchmark = lambda *job: plain(*job).model_copy(update=changes)
        return measure(replay, model, rounds=6)

    plain, old = replay.benchmark, folder(tmp_path / "old", [0.422, 0.423] * 3)
    assert replay.client.comparison(old, measured()).verdict == "same"
    two_speeds = TwoSpeeds(as_loaded_ms=1.07, switched_ms=1)
    assert replay.client.comparison(old, measured(two_speeds=two_speeds)).verdict == "slower"
    beside_others = Memory(total=1, activations=0, buffers=0, estimated=True)
    result = replay.client.comparison(old, measured(memory=beside_others))
    assert result.verdict == "incomparable" and "TRTQ_SLOTS=1" in result.reason


def test_a_measurement_is_no_evidence_against_itself(replay, model, tmp_path):
    client, run = replay.client, replay.client.run(measure(replay, model, rounds=6))
    client.set_baseline("release", run.id)
    times = folder(tmp_path / "a", [1, 1.003] * 3)
    for sides in [(run.id, run.id), ("release", "last"), (run.id, run.jobs[1].id), (times, times)]:
        result = client.comparison(*sides, threshold=0.5)
        assert (result.verdict, result.exit_code) == ("inconclusive", 4)
        assert "the same measurement" in result.reason


@pytest.mark.parametrize("cause", ["only_nan", "empty"])
def test_equal_outputs_that_hold_no_number_are_not_the_same(replay, model, cause):
    sides = [measure(replay, model, {"verified": None, "cause": cause}) for _ in range(2)]
    result = replay.client.comparison(*sides, threshold=0.1)
    assert result.verdict == "inconclusive" and result.unchecked_outputs


def test_trtexec_folders_with_and_without_copies_are_incomparable(client, tmp_path):
    ten, eleven = folder(tmp_path / "a", [1], h2dMs=0.1), folder(tmp_path / "b", [1], h2dMs=0)
    assert "timed copies (on against off)" in client.comparison(ten, eleven).reason


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"rot")])
def test_outputs_that_cannot_be_compared_never_pass(replay, model, suite, damage):
    client = replay.client
    before, night = measure(replay, model), client.run_suite(suite())
    damage(client.context.store.artifacts.fetch(client.run(before).jobs[1].files["outputs"]))
    after = measure(replay, model, {"outputs": 2.0})
    result = client.comparison(before, after, threshold=0.1)
    assert (result.verdict, result.exit_code) == ("inconclusive", 4)
    assert "the outputs could not be compared: the baseline's file of outputs" in result.reason
    assert client.comparison(before, after, threshold=0.1, ignore_outputs=True).verdict == "same"
    assert (night.exit_code, client.run_suite(suite()).counts) == (4, {"inconclusive": 2})


def test_runs_from_two_states_of_the_gpu_are_compared_by_measuring_their_engines_again(
    replay, model
):
    client = replay.client
    old, new = (
        measure(replay, model, {"state": "not controlled", "factor": 1.07}),
        measure(replay, model),
    )
    assert "--remeasure" in client.comparison(old, new).reason
    result = client.remeasure(old, new)
    assert (result.verdict, result.paired) == ("same", True)
    engines = [client.show(job_id).engine_id for job_id in result.baseline.job_ids]
    assert engines[:3] == [job.engine_id for job in client.run(old).jobs if job.benchmark]
    assert len(set(engines)) == len(engines) > 3
    again = repeat_run(client.context.store, client.run(result.id)).command
    assert again == f"trtq compare {old[:8]} {new[:8]} --remeasure"


def test_trtexec_folder_cannot_be_measured_again(replay, model, tmp_path):
    with pytest.raises(BadInput, match="it is trtexec's, and has no engine"):
        replay.client.remeasure(
            str(folder(tmp_path / "old", [1])), measure(replay, model, rounds=1)
        )


def test_six_imported_rounds_a_side_that_agree_are_the_same(client, tmp_path):
    old, new = folder(tmp_path / "a", [1, 1.003] * 3), folder(tmp_path / "b", [1.0031, 1.002] * 3)
    assert client.comparison(old, new).verdict == "same"


def test_spread_is_learned_from_builds_in_the_same_state_and_counts_an_engine_once(replay, model):
    client = replay.client
    measure(replay, model, {"state": "not controlled", "recording": "resnet50-fp16 1.4"}, rounds=4)
    run = client.run(measure(replay, model, rounds=4))
    client.bench(run.engine.id, rounds=3)
    client.remeasure(run.id, run.id, max_rounds=3)
    side = Evidence("", jobs=run.jobs)
    own = Spreads(client.context.store).measured(side)[0].own
    assert (own.freedom, own.deviation < 0.005) == (3, True)
