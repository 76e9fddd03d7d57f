"""Comparisons of two real runs whose outputs follow from choices, masks or chance."""

import onnx
import pytest

from support import verification_cases as hard

ORT = {"runtime": "onnxruntime", "warmup_ms": 0, "iterations": 3, "layer_times": False}


@pytest.fixture
def measure(client, tmp_path):
    def run(proto, **options):
        onnx.save(proto, path := tmp_path / "model.onnx")
        return client.submit(path, verify_launches=1, **ORT | options)

    return run


@pytest.mark.parametrize("make", [hard.class_map, hard.ranking])
def test_near_ties_do_not_break_a_comparison_and_other_weights_do(client, measure, make):
    full, half, other = measure(make()), measure(make(), precision="fp16"), measure(make(1))
    assert full.jobs[0].files["outputs"] != half.jobs[0].files["outputs"]
    for baseline, candidate in ((full, half), (half, full)):
        result = client.compare(baseline.id, candidate.id)
        assert result.verdict != "broken" and not result.unchecked_outputs, result.reason
    for baseline, candidate in ((full, other), (half, other), (other, half)):
        assert client.compare(baseline.id, candidate.id).verdict == "broken"


def test_a_mask_does_not_hide_other_weights(client, measure):
    runs = [measure(hard.masked_logits(seed)) for seed in (0, 1)]
    assert client.compare(runs[0].id, runs[1].id).verdict == "broken"


def test_a_random_output_is_named_and_does_not_break_a_comparison(client, measure):
    first, again, other = measure(hard.noise()), measure(hard.noise()), measure(hard.noise(1))
    result = client.compare(first.id, again.id)
    assert result.verdict != "broken" and any("'draw'" in note for note in result.notes)
    result = client.compare(first.id, other.id)
    assert result.verdict == "broken" and "'mean'" in result.reason and "'y'" not in result.reason


@pytest.mark.slow
def test_a_suite_calls_other_weights_broken_behind_an_argmax_and_a_mask(client, tmp_path):
    options = "[options]\niterations = 3\nwarmup_ms = 0\nlayer_times = false\nverify_launches = 1"
    (tmp_path / "s.toml").write_text(f'rounds = 1\nmodels = ["map.onnx", "mask.onnx"]\n{options}')
    for seed, counts in enumerate([{"new": 2}, {"broken": 2}]):
        onnx.save(hard.class_map(seed), "map.onnx")
        onnx.save(hard.masked_logits(seed), "mask.onnx")
        assert client.run_suite("s.toml", runtime="onnxruntime").counts == counts
