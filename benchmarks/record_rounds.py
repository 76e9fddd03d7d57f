"""Records cold rounds in one state of the GPU, for tests/shared/stats/test_suite_rates.py.

python benchmarks/models.py /tmp/models bert resnet50
python benchmarks/record_rounds.py /tmp/models/bert.onnx /tmp/models/resnet50.onnx --precision fp16
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean, stdev

from trtq.client import Client
from trtq.service.rounds.evidence import Evidence

TARGET = Path(__file__).parents[1] / "tests/data/timings-one-state.json"
_CONDITIONS = ("runtime", "GPU", "driver", "GPU state")


def record(client: Client, model: Path, rounds: int, **options: object) -> Evidence:
    run = client.submit(model, rounds=rounds, layer_times=False, **options)
    found = Evidence(model.stem, run.id, run.jobs)
    if problem := found.failure or found.mixed:
        raise SystemExit(f"{model} gave no usable rounds: {problem}")
    if len(found.counted) < max(rounds // 2, 2):
        raise SystemExit(f"Only {len(found.counted)} rounds of {model} count: {found.why_empty}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--precision")
    parser.add_argument("--runtime", default="tensorrt")
    parser.add_argument("--output", type=Path, default=TARGET)
    given = parser.parse_args()
    options = {"precision": given.precision, "runtime": given.runtime}
    with tempfile.TemporaryDirectory() as home, Client(home=home) as client:
        sides = [record(client, model, given.rounds, **options) for model in given.models]
    conditions = {name: value for (_, name), value in sides[0].facts.items() if name in _CONDITIONS}
    document = {
        "about": "Median time in ms of each cold round, by model, from benchmarks/record_rounds.py.",
        "conditions": conditions | {"precision": given.precision},
        "rounds": {side.label: [round(ms, 6) for ms in side.rounds()] for side in sides},
    }
    given.output.write_text(json.dumps(document, indent=2) + "\n")
    for name, rounds in document["rounds"].items():
        print(f"{name}: {fmean(rounds):.4f} ms, {stdev(rounds) / fmean(rounds):.2%} between rounds")


if __name__ == "__main__":
    main()
