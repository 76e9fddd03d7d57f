from itertools import count

import pytest

from trtq.client import BadInput


def paired(replay, model, **options):
    return replay.client.compare_paired(model, toolchains=["1.5", "1.4"], **options)


def test_clear_slowdown_stops_early_and_never_leaves_the_gpu_waiting(replay, model):
    replay.workers.append(replay.offer("gpu1"))
    replay.script = lambda spec, version: {"recording": f"bert-6x384 {version}"}
    result = paired(replay, model)
    assert result.verdict == "slower"
    assert result.change == pytest.approx(0.125, abs=0.01)
    run = replay.client.run(result.id)
    ran = [job for job in run.jobs if job.benchmark]
    assert [job.cell.split()[0][0] for job in ran] == list("bccbbc")
    assert {job.worker for job in ran} == {"gpu0"}
    assert all(replay.client.context.store.records.spec(job.id).cold for job in ran)
    assert (run.status, replay.found_queue_empty) == ("succeeded", 0)


def test_two_modes_raise_no_alarm_and_spend_only_the_budget(replay, model):
    replay.script = lambda spec, version: {"recording": "resnet50-fp16 1.4"}
    result = paired(replay, model, max_rounds=5)
    assert (result.verdict, replay.benchmarks) == ("inconclusive", 10)


def test_fixed_rounds_all_run_however_clear_the_change(replay, model):
    replay.script = lambda spec, version: {"factor": 3 if version == "1.4" else 1}
    assert len(paired(replay, model, rounds=4).candidate.rounds) == 4


def test_throttled_rounds_are_counted_and_made_up_for(replay, model):
    calls = count()

    def script(spec, version):
        first = spec.kind == "benchmark" and version == "1.4" and next(calls) == 0
        return {"throttled": first, "factor": 5 if first else 1}

    replay.script = script
    result = paired(replay, model, rounds=3)
    assert result.candidate.set_aside == {"throttled": 1}
    assert len(result.candidate.rounds) == 3
    assert abs(result.change) < 0.01


def test_gpu_that_always_throttles_is_given_up_on(replay, model):
    replay.script = lambda spec, version: {"throttled": True}
    result = paired(replay, model)
    assert (result.verdict, replay.benchmarks) == ("inconclusive", 6)
    assert "every round was set aside (3 throttled)" in result.reason


@pytest.mark.parametrize(("failing", "verdict"), [("1.4", "broken"), ("1.5", "incomparable")])
def test_failed_build_ends_the_run_after_one_pair(replay, model, failing, verdict):
    replay.script = lambda spec, version: {"build_fails": version == failing}
    assert (paired(replay, model).verdict, replay.benchmarks) == (verdict, 1)


def test_without_a_gpu_both_sides_are_built_once_and_nothing_is_claimed(replay, model):
    replay.workers[:] = [replay.offer("cpu", gpu=None)]
    result = paired(replay, model)
    assert (result.verdict, result.change) == ("inconclusive", None)
    assert "no GPU" in result.reason
    assert len(replay.client.run(result.id).jobs) == 4


def test_sides_that_no_one_worker_can_run_are_refused(replay, model):
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    with pytest.raises(BadInput, match="must share one GPU"):
        replay.client.compare_paired(model, configs=[{"on": "gpu=H200"}, {"on": "gpu=L4"}])


def test_ctrl_c_cancels_the_rounds_that_are_left(replay, model):
    replay.interrupt_after = 1
    with pytest.raises(KeyboardInterrupt):
        paired(replay, model)
    assert replay.client.run("last").status == "cancelled"


def test_all_pairs_that_same_will_take_are_queued_at_once_and_fewer_once_the_spread_is_known(
    replay, model
):
    def to_same(**options):
        run = replay.client.compare_paired(model, toolchains=["1.4", "1.4"], detach=True, **options)
        found = replay.client.wait(run.id).decision
        assert found["verdict"] == "same"
        return len(run.jobs) // 4, len(found["candidate"]["rounds"])

    assert to_same() == (4, 4)
    assert to_same(rounds=6) == (6, 6)
    assert to_same() == (2, 2)
    # Other shapes are other work, of which only the toolchain's spread is known.
    assert to_same(dim="batch=2") == (3, 3)
    replay.workers[0] = replay.workers[0].model_copy(update={"slots": 16})
    assert to_same() == (2, 2)
