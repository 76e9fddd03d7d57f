"""An engine that one job finds wrong is wrong in every decision that rests on it."""

import pytest


def find_wrong(replay, engine_id):
    script, replay.script = replay.script, lambda spec, version: {"verified": False}
    checker = replay.client.bench(engine_id, priority=9).jobs[0]
    replay.script = script
    return checker.id[:8]


@pytest.mark.parametrize(("side", "verdict"), [(0, "incomparable"), (1, "broken")])
def test_a_side_whose_engine_was_found_wrong_cannot_pass(replay, model, side, verdict):
    client = replay.client
    runs = [client.submit(model, rounds=6) for _ in "ab"]
    passed = client.compare(runs[0].id, runs[1].id)
    assert passed.verdict == "same"
    checker = find_wrong(replay, runs[side].engine.id)
    for compare in (client.comparison, client.remeasure):
        found = compare(runs[0].id, runs[1].id)
        assert found.verdict == verdict and f"job {checker} found" in found.reason


@pytest.mark.parametrize("wrong_at_once", [False, True])
def test_a_remeasurement_cannot_pass_before_it_reaches_the_wrong_engine(
    replay, model, wrong_at_once
):
    client = replay.client
    baseline = client.submit(model, rounds=12)
    replay.script = lambda spec, version: {"verified": not wrong_at_once or replay.builds != 24}
    candidate = client.submit(model, rounds=12)
    replay.script = lambda spec, version: {}
    if not wrong_at_once:
        find_wrong(replay, candidate.jobs[-1].engine_id)
    assert client.remeasure(baseline.id, candidate.id).verdict == "broken"


def test_a_saved_comparison_is_no_success_once_an_engine_of_it_is_found_wrong(replay, model):
    client = replay.client
    runs = [client.submit(model, rounds=6) for _ in "ab"]
    saved = client.compare(runs[0].id, runs[1].id)
    assert client.wait(saved.id).exit_code == 0
    checker = find_wrong(replay, runs[1].engine.id)
    run = client.wait(saved.id)
    assert run.exit_code == 1 and f"Job {checker} has since found" in run.decision["notes"][-1]


def test_a_sweep_drops_a_trial_whose_engine_was_found_wrong_meanwhile(replay, model):
    client = replay.client
    run_id = client.sweep(model, batches=[1, 8], precision="fp32", detach=True).id
    while not any(job.round > 1 for job in client.run(run_id).jobs):
        replay.run_next()
    [screened] = [
        job for job in client.run(run_id).jobs if job.cell.startswith("batch 8") and job.engine
    ]
    checker = find_wrong(replay, screened.engine.id)
    sweep = client.wait(run_id).decision
    assert sweep["winner"] == "batch 1"
    assert f"job {checker} found" in sweep["trials"][1]["dropped"]


def test_a_sweep_is_no_success_once_its_winner_is_found_wrong(replay, model):
    sweep = replay.client.sweep(model, batches=[1], precision="fp32")
    assert replay.client.wait(sweep.id).exit_code == 0
    checker = find_wrong(replay, sweep.winning_trial.engine_id)
    run = replay.client.wait(sweep.id)
    assert run.exit_code == 1 and f"Job {checker} has since found" in run.decision["notes"][-1]


def test_a_suite_passes_again_after_a_night_that_failed_on_its_baselines_engines(replay, suite):
    replay.client.run_suite(file := suite())
    replay.script = lambda spec, version: {"verified": False}
    assert any(
        job.found_wrong_by for job in replay.client.run(replay.client.run_suite(file).id).jobs
    )
    replay.script = lambda spec, version: {}
    assert replay.client.run_suite(file).exit_code == 0
