"""Grids of shapes on real engines. Each test prints its job, so run them with -s or -rP."""

import onnx
import pytest

from support.decoders import decoder

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 10, "iterations": 200}


def measured(client, run):
    job = run.jobs[-1]
    for point in job.points:
        print(point.model_dump(exclude={"shapes"}))
    print("change of shape", job.shape_change_ms, job.caches, job.notes)
    print([(phase.name, round(phase.end - phase.start, 2)) for phase in job.phases])
    log = [line.text for line in client.logs(job.id)][-30:]
    assert run.exit_code == 0, ([each.error for each in run.jobs], run.unproven, log)
    assert job.points and all(point.verified and point.median_ms > 0 for point in job.points)
    assert job.benchmark.mode.cuda_graph and job.shape_change_ms is not None
    return job


def test_a_grid_runs_across_profiles_and_streams_also_from_an_engine_file(client, cases):
    model, grid = cases / "convnet.onnx", {"at": "batch=1,32,4,8", **QUICK}
    profiles = ["batch=1:2:4", "batch=8:16:32"]
    run = client.submit(model, profiles=profiles, save_engine="engine.plan", streams=2, **grid)
    job = measured(client, run)
    assert [point.profile for point in job.points] == [0, 1, 0, 1]
    assert [(end.end, end.passed) for end in job.accuracy.ends] == [("opt", True)] * 2
    from_file = client.bench("engine.plan", model=model, shapes="image:2x3x32x32", **grid)
    assert [point.profile for point in measured(client, from_file).points] == [0, 1, 0, 1]


def test_a_decoder_is_timed_with_an_empty_past_and_again_from_the_runtime_cache(client):
    onnx.save(decoder(), "decoder.onnx")
    grid = {"at": "sequence_length/past_sequence_length=32/0,1/32", "include_copies": True, **QUICK}
    total = "total_sequence_length=past_sequence_length+sequence_length"
    run = client.submit("decoder.onnx", dim=total, **grid)
    prefill, step = measured(client, run).points
    assert prefill.tokens_per_second > step.tokens_per_second
    again = measured(client, client.bench(run.id, **grid))
    assert all(use.state == "warm" for use in again.caches)
