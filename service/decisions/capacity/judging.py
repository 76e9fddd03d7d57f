"""Turns the jobs of one GPU into its answer."""

import math
from collections.abc import Sequence

from trtq.service.decisions.capacity.result import DeviceCapacity
from trtq.shared.model.load import LoadTest
from trtq.shared.model.results import Job
from trtq.shared.model.routing import as_words
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.units import format_ms, format_rate
from trtq.shared.values import Json, Value

EVERY_GPU = ""
_LEFT_OUT = "The network and preprocessing are not included."


class Costing(Value):
    prices: dict[str, float] = {}
    """For an hour, by words of a GPU's name, or under `EVERY_GPU`."""
    rate: float | None = None
    """The requests a second that all GPUs together must answer."""

    def price_of(self, device: str) -> float | None:
        """Of the names that fit, the longest counts, as "H100 NVL" does before "H100"."""
        named = [
            key for key in self.prices if key == EVERY_GPU or as_words(key) in as_words(device)
        ]
        return self.prices[max(named, key=len)] if named else None


def answer_for(label: str, jobs: Sequence[Job], costing: Costing) -> DeviceCapacity:
    job = next((each for each in jobs if each.status != "succeeded"), jobs[-1])
    device = job.gpu if job.gpu and RUNTIMES[job.runtime].on_gpu else "CPU"
    known: Json = {"label": label, "device": device, "job_id": job.id, "notes": job.notes}
    if job.error or not (load := job.load):
        why = job.error.message if job.error else "it ran no load."
        hint = f" Try: {job.error.hint}" if job.error and job.error.hint else ""
        return DeviceCapacity(**known, reason=f"The {job.kind} failed: {why}{hint}", failed=True)
    known |= {"curve": load.curve, "simulated_per_second": load.simulated_per_second}
    if doubt := _doubt(job, load):
        return DeviceCapacity(**known, reason=doubt)
    if not (best := load.best):
        nearest = min(load.curve, key=lambda point: point.percentile_ms)
        reason = (
            f"No rate meets {load.limit}. At best, that percentile was "
            f"{format_ms(nearest.percentile_ms)} ms, at {format_rate(nearest.requests_per_second)} "
            "requests a second."
        )
        return DeviceCapacity(**known, reason=reason, too_slow=True)
    rate, price = best.requests_per_second, costing.price_of(device)
    notes = [*job.notes, *_cautions(load)]
    if costing.prices and price is None:
        notes.append(f"No --price names {device}.")
    return DeviceCapacity(
        **known | {"notes": (*notes, _LEFT_OUT)},
        **load.model_dump(include={"max_batch", "max_delay_ms", "instances", "pads"}),
        reason=f"One {device} answers {format_rate(rate)} requests a second within {load.limit}.",
        requests_per_second=rate,
        waiting_ms=best.waiting_ms,
        computing_ms=best.computing_ms,
        price_per_hour=price,
        cost_per_million=None if price is None else price * 1e6 / (rate * 3600),
        gpus=costing.rate and math.ceil(costing.rate / rate),
    )


def _doubt(job: Job, load: LoadTest) -> str | None:
    """Why the load test says nothing of the GPU."""
    if not (job.accuracy and job.accuracy.passed):
        return f"The engine was not verified: {job.accuracy and job.accuracy.reason}"
    if job.benchmark and (disturbed := job.benchmark.disturbed):
        return f"The measurement was disturbed ({disturbed}), so it does not count."
    if (failure := load.lowest_failure) and failure.generator_late:
        return (
            f"The load generator fell behind at {format_rate(failure.requests_per_second)} requests a "
            "second, so the engine's own limit is unknown. Give the worker idle cores."
        )
    return None


def _cautions(load: LoadTest) -> list[str]:
    cautions = []
    if not load.lowest_failure:
        cautions.append(
            "No rate broke the limit, but these settings answer at most "
            f"{format_rate(load.saturated_per_second)} requests a second, however long they wait."
        )
    if any(point.passed is None and point.percentile_ms > load.limit_ms for point in load.curve):
        cautions.append("A short run at a lower rate missed the limit, so light loads may too.")
    if load.max_batch == load.largest_batch:
        cautions.append(
            f"The engine takes no batch above {load.max_batch}. One that is built for a wider "
            "range of batches may answer more."
        )
    return cautions
