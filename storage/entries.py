"""Which entry of the matrix a benchmark belongs to. The results of one entry compare like with like."""

from collections.abc import Iterator
from typing import Any

from trtq.shared.formats.grammar import format_shape, format_shapes
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.measurements import Benchmark
from trtq.shared.model.results import Outcome
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Spec
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.options.spelling import flags_for
from trtq.shared.text import printable
from trtq.shared.values import Json, Value, fingerprint

AFTER_MODEL = "\x1f"
"""Ends the model's name in an entry's key. It never occurs in a stored name."""
_LONGEST = 300
_USUAL_STATE = "switched"


class EntryFacts(Value):
    """What the matrix shows of a job, so that it need not read the spec and the outcome."""

    shapes: str
    setup: str
    """How it was built and measured, where that is not the default."""
    device: str
    version: str
    model_hash: str | None
    disturbed: str | None


def entry_columns(
    job: Any, outcome: Outcome, state: str = _USUAL_STATE, trial: bool = False
) -> Json:
    """A job's `entry` and `entry_facts`. `job` is its row, with its spec as JSON.

    A wrong result has an entry though it has no time, so that it displaces the last good figure.
    It is entered as if it had been measured as asked, in the GPU's `state`.
    A `trial` of a pull request has none, nor has an old baseline that a suite measured again:
    neither is how the model stands now.
    """
    benchmark, wrong = outcome.benchmark, outcome.accuracy and outcome.accuracy.passed is False
    counts = job.kind == "benchmark" and not (trial or job.cell.endswith(BESIDE))
    spec = Spec.model_validate(job.spec) if counts and (benchmark or wrong) else None
    # With one iteration it only verifies, as the passes of `locate` do.
    if spec is None or spec.options.iterations == 1:
        return {"entry": None, "entry_facts": None}
    shapes = spec.plan.shapes if spec.plan else benchmark.shapes if benchmark else {}
    facts = EntryFacts(
        shapes=_bounded(format_shapes(shapes)),
        setup=_bounded(" ".join(_setup(spec, benchmark, state))),
        device=job.gpu if job.gpu and RUNTIMES[job.runtime].on_gpu else "CPU",
        version=outcome.toolchain.name if outcome.toolchain else job.runtime,
        model_hash=spec.model.digest[:8] if spec.model else None,
        disturbed=benchmark.disturbed if benchmark else None,
    )
    alike = fingerprint(job.precision, facts.shapes, facts.setup, facts.device, facts.version)
    return {"entry": job.model + AFTER_MODEL + alike[:16], "entry_facts": facts.to_json()}


def _setup(spec: Spec, benchmark: Benchmark | None, state: str) -> Iterator[str]:
    options = spec.options
    if RUNTIMES[options.runtime].on_gpu:
        mode = benchmark.mode if benchmark else options
        yield from [f"--streams {mode.streams}"] * (mode.streams > 1)
        yield from ["--no-cuda-graph"] * (not mode.cuda_graph)
        yield from ["--include-copies"] * mode.include_copies
        if (state := (benchmark and benchmark.mode.state) or state) != _USUAL_STATE:
            yield f"(GPU state: {state})"
    # A repair times the wrong engine without a check, which must not pass for a good result.
    yield from ["--no-verify"] * (not options.verify)
    built = options.given(*BUILD_GROUPS)
    # The row names the precision already, and the other says only that there was data.
    yield from flags_for(
        {k: v for k, v in built.items() if k not in ("precision", "calibration_data")}
    )
    for name, (low, best, high) in spec.profile.items():
        if low != high:
            yield f"range {name}:" + "…".join(map(format_shape, (low, best, high)))


def _bounded(text: str) -> str:
    """Texts that differ only beyond the limit still differ."""
    text = printable(text)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… {fingerprint(text)[:8]}"
