"""Plans a load test on each GPU, and answers for it in the registry."""

import math
from collections.abc import Callable, Mapping, Sequence

from trtq.service.context import Context
from trtq.service.decisions.capacity.judging import EVERY_GPU, Costing, answer_for
from trtq.service.decisions.capacity.result import Capacity, DeviceCapacity
from trtq.service.decisions.entry import DecisionEntry
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.repetition import Repetition, command
from trtq.service.dispatch import nothing_saved
from trtq.service.planning.checks import refuse_given
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Planner, Request, refuse_output_files
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.load import ARRIVALS_FILE, TRIAL_SECONDS, LoadRequest
from trtq.shared.model.results import Job, Run
from trtq.shared.options import Options
from trtq.shared.values import Value
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.store import Store

_FINEST_PERCENT, _LONGEST_TRIAL_SECONDS = 99.99, 60


class LoadedDevice(Value):
    label: str
    request: Request
    place: Place


class CapacityPlan(Plan):
    kind = "capacity"

    source: str
    asked: LoadRequest
    costing: Costing
    devices: tuple[LoadedDevice, ...]

    def step(self, results: Results) -> MoreJobs | Decided:
        if results.live:
            return MoreJobs()
        if not results.ended:
            jobs = (round_jobs(each.request, each.place, each.label) for each in self.devices)
            return MoreJobs([job for own in jobs for job in own])
        answers = [answer_for(d.label, results.cell(d.label), self.costing) for d in self.devices]
        best = min(answers, key=_rank)
        several = len(answers) > 1
        priced = all(a.cost_per_million is not None or a.too_slow for a in answers)
        return Decided(
            Capacity(
                **dict(best) | {"notes": (*results.run.notes, *best.notes)},
                id=results.run_id,
                model=results.run.name,
                percent=self.asked.percent,
                limit_ms=self.asked.limit_ms,
                each=answers if several else (),
                cheapest=best.label if several and priced and best.requests_per_second else None,
            )
        )


def _rank(answer: DeviceCapacity) -> tuple[float, float]:
    """For a given rate, what counts is the price of whole GPUs."""
    cost = answer.cost_per_million
    if answer.gpus and answer.price_per_hour is not None:
        cost = answer.gpus * answer.price_per_hour
    return math.inf if cost is None else cost, -(answer.requests_per_second or 0)


def limit_of(max_latency_ms: Mapping[str, float], trial_seconds: float) -> LoadRequest:
    hint = f"one percentile from p50 to p{_FINEST_PERCENT}, as in --max-latency p99=10ms"
    try:
        [(name, ms)] = max_latency_ms.items()
        percent = float(name.lower().replace("median", "p50").removeprefix("p"))
    except (AttributeError, ValueError):
        raise BadInput(f"the limit cannot be {max_latency_ms}.", hint) from None
    if not (50 <= percent <= _FINEST_PERCENT and 0 < ms < math.inf):
        raise BadInput(f"the limit cannot be {name}={ms:g}ms.", hint)
    if not 0 < trial_seconds <= _LONGEST_TRIAL_SECONDS:
        problem = f"a trial cannot take {trial_seconds:g} s."
        raise BadInput(problem, f"--trial-seconds up to {_LONGEST_TRIAL_SECONDS}")
    return LoadRequest(percent=percent, limit_ms=ms, trial_seconds=trial_seconds)


def costing_of(price: float | Mapping[str, float] | None, rate: float | None) -> Costing:
    prices = price if isinstance(price, Mapping) else {} if price is None else {EVERY_GPU: price}
    if not all(0 < each < math.inf for each in (*prices.values(), 1 if rate is None else rate)):
        raise BadInput("--price and --rate take numbers above 0.", "--price 3.50 --rate 20000")
    return Costing(prices=prices, rate=rate)


def propose(
    context: Context,
    engine: str | None,
    requests_for: Callable[[Planner, Options], Mapping[str, Request]],
    asked: LoadRequest,
    costing: Costing,
    arrivals: PathLike | None,
    options: Options,
    patient: bool,
) -> Proposal:
    """`engine` is as the user named it, and None for a model."""
    refuse_output_files(options)
    refuse_given(options, ["rounds", "streams", "cuda_graph"], "is not for a load test")
    if not options.verify:
        raise BadInput("only a verified engine gets a rate.", "leave out --no-verify")
    with nothing_saved(context):
        planner, fleet, files = context.planner(), context.fleet(), {}
        if arrivals:
            from trtq.service.decisions.capacity.arrivals import read_gaps  # It loads NumPy.

            files[ARRIVALS_FILE] = planner.store.artifacts.put_written(read_gaps(arrivals).tofile)
        devices = [
            LoadedDevice(
                label=place.label or label,
                request=request.with_spec(load=asked, files=request.spec.files | files),
                place=place,
            )
            for label, request in requests_for(planner, options).items()
            for place in places_for(request, fleet, patient)
        ]
    for device in devices:
        if skipped := round_jobs(device.request, device.place)[-1].skipped:
            raise BadInput(f"capacity has to measure, but {skipped.message}", skipped.hint or "")
    first = devices[0].request
    source = first.spec.engine_id or first.name
    if engine and first.spec.model and not first.spec.engine_id:  # A run that built no engine.
        source = context.store.records.find(engine).id[:8]
    plan = CapacityPlan(source=source, asked=asked, costing=costing, devices=devices)
    return Proposal(
        context.new_run(plan.kind, first.name, options, options.given(), first.notes), plan
    )


class CapacityEntry(DecisionEntry[Capacity]):
    plan, result = CapacityPlan, Capacity
    stands_for = "engine"
    tones = {"cheapest": "good", "sent late": "warn"}

    def jobs_of(self, run: Run, result: Capacity) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.label]

    def describe(self, result: Capacity) -> str:
        return f"This is the engine that run {result.id[:8]} measured on {result.device}."

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        plan = CapacityPlan.of_run(store, run.id)
        assert plan
        asked, costing = plan.asked, plan.costing
        words = ["capacity", plan.source, "--max-latency", asked.limit]
        for gpu, price in costing.prices.items():
            words += ["--price", f"{gpu}={price:g}".removeprefix("=")]
        words += ["--rate", f"{costing.rate:g}"] if costing.rate else []
        words += ["--trial-seconds", f"{asked.trial_seconds:g}"] * (
            asked.trial_seconds != TRIAL_SECONDS
        )
        words += ["--arrivals", "ARRIVALS"] * (ARRIVALS_FILE in plan.devices[0].request.spec.files)
        return command(words, run.request | {"layer_times": None})
