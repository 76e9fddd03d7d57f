"""What a suite builds, measures and compares from one night to the next, on replayed timings."""

import random
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
from sqlmodel import update

from trtq.service.decisions.driver import advance
from trtq.service.planning.placement import places
from trtq.service.suites.runs import cut_short
from trtq.storage.migrations import migrate_rows
from trtq.storage.tables import RunRow
from trtq.web.app import create_app

CELL = "convnet / batch=1"


@pytest.fixture
def night(replay, suite):
    """Runs a suite of one cell, and returns its result with the builds and benchmarks it took."""

    def night(top="", **options):
        replay.builds = replay.benchmarks = 0
        result = replay.client.run_suite(
            suite(f"rounds = 6\n{top}", "shapes = ['batch=1']"), **options
        )
        return result, result.cells[0], (replay.builds, replay.benchmarks)

    return night


def slower_where(factor, condition=lambda spec, version: True):
    return lambda spec, version: {"factor": factor if condition(spec, version) else 1}


def upgrade(replay, keep_the_old=True):
    """Makes 1.2 the worker's default toolchain, in place of 1.1."""
    old, new, *_ = replay.workers[0].toolchains
    toolchains = (new, old) if keep_the_old else (new,)
    replay.workers[0] = replay.workers[0].model_copy(update={"toolchains": toolchains})


def lose(replay, run_id, which=slice(None)):
    engines = [job.engine for job in replay.client.run(run_id).jobs if job.engine]
    for engine in engines[which]:
        replay.client.context.store.artifacts.blobs.delete(engine.sha256)


def test_unchanged_cell_is_only_measured_and_still_catches_a_slower_host(
    replay, night, monkeypatch
):
    assert night()[2] == (6, 6)
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", 0)
    replay.client.gc(max_size=0)
    result, cell, (builds, benchmarks) = night()
    assert (result.exit_code, cell.basis, builds, result.notes) == (0, "same_engines", 0, ())
    assert benchmarks <= 4
    replay.script = slower_where(1.03)
    result, cell, (builds, _) = night()
    assert (cell.verdict, builds, cell.change) == ("slower", 0, pytest.approx(0.03, abs=0.005))
    assert "look at the driver, the host" in cell.reason


@pytest.mark.slow
def test_promoted_night_that_built_nothing_keeps_its_engines_and_model(replay, night, monkeypatch):
    night(rounds=2)
    night(rounds=2)
    replay.client.promote()
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", 0)
    replay.client.gc(max_size=0)
    _, cell, (builds, _) = night(rounds=3, optimization_level=5)
    # Three of its own, and a third of the baseline's.
    assert (cell.basis, builds) == ("interleaved", 4)


def test_changed_cell_is_measured_in_turn_with_its_baselines_engines_on_one_gpu(replay, night):
    first, *_ = night()
    replay.workers.append(replay.offer("gpu1"))
    replay.script = slower_where(1.2)  # The host, which both sides share.
    result, cell, (builds, benchmarks) = night(optimization_level=5)
    assert (cell.verdict, cell.basis, benchmarks) == ("same", "interleaved", 2 * builds)
    assert "The baseline itself measures +20% against its stored times" in result.notes[0]
    ran = [job for job in replay.client.run(result.id).jobs if job.benchmark]
    assert [job.cell != CELL for job in ran[:4]] == [True, False, False, True]
    assert len({job.worker for job in ran}) == 1
    again = [job.engine_id for job in ran if job.cell != CELL]
    kept = [job.engine_id for job in replay.client.run(first.id).jobs if job.benchmark]
    assert again == kept[:builds]
    side = replay.client.comparison(first.id, f"{result.id}:batch=1").candidate
    assert side.rounds == cell.comparison.candidate.rounds
    # It still differs from its baseline, but not from last night.
    assert night(optimization_level=5)[2][0] == 0


def test_rebuilding_on_request_builds_and_still_catches_a_slower_host(replay, night):
    night()
    result, cell, (builds, benchmarks) = night("rebuild = true")
    assert (result.exit_code, cell.basis, benchmarks) == (0, "interleaved", 2 * builds)
    replay.script = slower_where(1.2)
    result, cell, _ = night(rebuild=True)
    assert (cell.verdict, cell.change) == ("slower", pytest.approx(0.2, abs=0.01))
    assert "engines against their stored ones" in cell.reason


@pytest.mark.parametrize("still_installed", [True, False])
@pytest.mark.slow
def test_slower_toolchain_is_found_with_or_without_the_old_one(replay, night, still_installed):
    night()
    upgrade(replay, still_installed)
    replay.script = slower_where(1.05, lambda spec, version: version == "1.2")
    result, cell, _ = night()
    assert (cell.verdict, cell.basis) == ("slower", "interleaved" if still_installed else "stored")
    assert "look at the driver" not in cell.reason
    assert ["stored times, since no worker" in note for note in result.notes] == [True] * (
        not still_installed
    )


@pytest.mark.parametrize("options", [{}, {"optimization_level": 5}], ids=["unchanged", "changed"])
@pytest.mark.slow
def test_baseline_whose_engines_are_gone_is_judged_by_its_stored_times(replay, night, options):
    lose(replay, night()[0].id)
    result, cell, (builds, benchmarks) = night(**options)
    assert (cell.verdict, cell.basis, builds) == ("same", "stored", benchmarks)
    assert "its engines are gone from the store" in result.notes[0]


@pytest.mark.slow
def test_engines_that_turn_out_to_be_gone_are_passed_over(replay, night):
    lose(replay, night()[0].id, slice(1, 3))
    result, cell, (builds, _) = night()
    assert (result.exit_code, cell.basis, builds) == (0, "same_engines", 0)
    assert [each.run_id for each in replay.client.promote()] == [result.id]


@pytest.mark.slow
def test_baseline_that_fails_tonight_is_judged_by_its_stored_times(replay, night):
    night()
    replay.script = lambda spec, version: {"fails": spec.engine_id and "engine_rejected"}
    result, cell, _ = night(optimization_level=5)
    assert (cell.verdict, cell.basis) == ("same", "stored")
    assert "could not be measured tonight: its benchmark failed" in result.notes[0]


def test_builds_that_vary_pass_as_kept_engines_and_are_no_evidence_twice(replay, night):
    luck = defaultdict(partial(random.Random(0).uniform, 1, 1.1))
    replay.luck = lambda engine: luck[engine.id]
    night()
    for _ in range(2):
        assert night()[1].verdict == "same"
    _, cell, _ = night(optimization_level=5)
    assert (cell.verdict, len(cell.comparison.baseline.rounds)) == ("inconclusive", 6)


@pytest.mark.slow
def test_baseline_of_few_engines_measures_them_twice_and_builds_more_only_for_a_change(
    replay, night
):
    night(rounds=2)
    _, cell, (builds, benchmarks) = night(rounds=10)
    assert (builds, benchmarks > 2, len(cell.comparison.candidate.rounds)) == (0, True, 2)
    _, cell, (builds, _) = night(rounds=10, optimization_level=5)
    assert (cell.verdict, builds) == ("same", 2 * cell.rounds - 2)


def test_baseline_from_before_the_gpus_state_was_controlled_is_measured_again(replay, night):
    replay.script = lambda spec, version: {"state": "not controlled", "factor": 1.07}
    first, *_ = night()
    replay.script = lambda spec, version: {}
    result, cell, (builds, _) = night()
    # The old rounds teach nothing of the spread either, so it takes the four pairs of a first look.
    assert (cell.verdict, cell.basis, cell.drift, builds) == ("same", "interleaved", None, 4)
    assert "another state of the GPU" in result.notes[0]
    history = replay.client.history(CELL)
    assert ([p.state for p in history.points], history.shifts, history.drift) == (
        ["not controlled", "switched"],
        (),
        None,
    )
    lose(replay, first.id)
    assert night()[1].verdict == "incomparable"


def test_only_the_open_cell_gets_more_rounds(replay, suite):
    file = suite("rounds = 8")
    replay.client.run_suite(file)
    turns = count()
    replay.script = lambda spec, version: {
        "factor": 1.04 if spec.plan.shapes["image"][0] == 2 and next(turns) % 2 else 1
    }
    calm, erratic = replay.client.run_suite(file).cells
    assert (calm.verdict, calm.rounds, erratic.rounds) == ("same", 2, 8)


@pytest.mark.slow
def test_min_rounds_are_run_however_clear_the_verdict(night):
    night()
    assert night("min_rounds = 5")[2] == (0, 5)


@pytest.mark.slow
def test_rounds_move_when_their_worker_has_gone(replay, suite):
    file = suite("rounds = 6", "shapes = ['batch=1']")
    replay.client.run_suite(file)
    replay.workers.append(replay.offer("twin"))
    with pytest.MonkeyPatch.context() as patch:
        # With no broker, a run would be held to one of this machine's workers.
        patch.setattr(
            "trtq.service.decisions.suite.planning.places",
            lambda request, fleet: places(request, replace(fleet, foreground=False)),
        )
        run_id = replay.client.start_suite(file, optimization_level=5)
    replay.run_next()
    del replay.workers[0]
    advance(replay.client.context, run_id)
    result = replay.client.resume_suite(run_id)
    assert (result.exit_code, result.cells[0].basis) == (0, "interleaved")
    found = result.cells[0].comparison
    counted = found.baseline.job_ids + found.candidate.job_ids
    assert {replay.client.show(job_id).worker for job_id in counted} == {"twin"}


def test_time_running_out_between_two_waves_still_ends_the_run(replay, suite):
    file = suite("rounds = 6", "shapes = ['batch=1']")
    replay.client.run_suite(file)
    replay.script, replay.takes_steps = lambda spec, version: {"throttled": True}, False
    run_id = replay.client.start_suite(file, rounds=2)
    while replay.run_next():
        pass
    assert cut_short(replay.client.context, run_id) == 2
    assert replay.client.run(run_id).decision["cells"][0]["verdict"] == "missing"


def test_schedule_may_ask_for_rebuilding(replay, suite, make_due):
    client, file = replay.client, suite("rounds = 2", "shapes = ['batch=1']")
    client.run_suite(file)
    make_due(client, client.add_schedule(file, "@weekly", rebuild=True))
    [run_id] = client.run_due_schedules()
    assert client.run(run_id).request["estimate"]["builds"] == 2


@pytest.mark.slow
def test_toolchains_that_are_judged_against_each_other_keep_their_engines_too(replay, suite):
    file = suite("rounds = 6\nbaseline_toolchain = '1.3'", "toolchains = ['1.4', '1.3']")
    trial = replay.client.run_suite(file, trial=True)
    assert [(cell.verdict, cell.rounds) for cell in trial.cells] == [("same", 4), ("new", 4)]
    replay.client.run_suite(file)
    result = replay.client.run_suite(file)
    assert (result.exit_code, [cell.builds for cell in result.cells]) == (0, [0, 0])
    assert max(cell.rounds for cell in result.cells) < 5


def test_baseline_that_was_measured_again_is_credited_to_that_night(replay, night):
    first, client = night()[0], replay.client
    upgrade(replay)
    result, cell, _ = night()
    side = cell.comparison.baseline
    assert {client.show(id).run_id for id in side.job_ids} == {side.run_id} == {result.id}
    assert side.label == f"{first.id[:8]} ({CELL}), measured again"
    site = create_app(client.context, open=True).test_client()
    page = site.get(f"/runs/{result.id}", query_string={"cell": CELL}).text
    assert "<h3>Baseline</h3>" in page.partition("<h2>Accuracy</h2>")[2].partition("</section>")[0]

    as_before = client.run(result.id).decision
    as_before["cells"][0]["comparison"]["baseline"].update(
        run_id=first.id, label=f"{first.id[:8]} ({CELL})"
    )
    with client.context.store.database.write() as session:
        session.exec(update(RunRow).filter_by(id=result.id).values(decision=as_before))
        migrate_rows(session, "0015")
    assert client.resume_suite(result.id).cells[0].comparison.baseline == side
