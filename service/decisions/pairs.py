"""Cold rounds of two sides in turn on one worker, until there is a verdict.

A comparison is one such series of pairs, and a bisection is several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from trtq.service.context import Context
from trtq.service.decisions.pinning import Pin, pin_for, pinned_worker, shared_places
from trtq.service.decisions.results import Results
from trtq.service.decisions.sources import KeptEngine, RoundMaker, in_turn
from trtq.service.decisions.spreads import Spreads
from trtq.service.planning.placement import Place
from trtq.service.planning.requests import Request
from trtq.shared.errors import BadInput
from trtq.shared.model.decisions import Comparison
from trtq.shared.model.results import LIVE, NOT_NEEDED, Error, Job
from trtq.shared.model.routing import Route
from trtq.shared.options import Options
from trtq.shared.stats import Judgement, Policy, Rounds, judge, next_step
from trtq.shared.stats.attribution import explained
from trtq.shared.stats.comparison import weigh
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.known import NOTHING_KNOWN, KnownSpread, informed, informed_about
from trtq.shared.stats.stopping import first_wave, next_wave
from trtq.shared.units import format_change
from trtq.shared.values import Value
from trtq.storage.plans import Drop, MoreJobs
from trtq.storage.queue import NewJob

DEFAULT_BUDGET = 10
# The most pairs that are queued at once. Those that are left when the verdict is in are skipped.
_MOST_AHEAD = 8
# A GPU that spoils this many pairs in a row will spoil the next one too.
_MOST_SPOILT = 3

Pair = list[Job]


class Contender(Value):
    """One side, and where it may run. The step adds the worker."""

    label: str
    """Also the cell of its jobs."""
    request: Request
    place: Place
    known: tuple[KnownSpread, ...] = ()
    kept: tuple[KeptEngine, ...] = ()
    """Measured in this order, before any is built."""


def contenders(
    context: Context, labels: Sequence[str], requests: Sequence[Request], patient: bool
) -> list[Contender]:
    """Sides that one worker can take, each with what earlier runs show of its spread."""
    found = shared_places(context, requests, patient)
    spreads, offers = Spreads(context.store), context.fleet().known
    return [
        Contender(
            label=label,
            request=request,
            place=place,
            known=spreads.expected(request.name, request.spec, place.route, offers),
        )
        for label, request, place in zip(labels, requests, found, strict=True)
    ]


class Terms(Value):
    threshold: float
    comparisons: int = 1
    """How many share the false-alarm rate."""
    budget: int
    """The most rounds a side that count."""
    fixed: bool = False
    """Runs the whole budget, and judges the times once."""
    ignore_outputs: bool = False

    @property
    def policy(self) -> Policy:
        return Policy(self.threshold, cells=self.comparisons)

    def rule(self, baseline: Rounds, candidate: Rounds, policy: Policy) -> Judgement:
        if self.fixed:
            return judge(baseline, candidate, policy)
        judgement = next_step(baseline, candidate, self.budget, policy).judgement
        assert judgement
        return judgement


def terms_of(
    options: Options, policy: Policy, max_rounds: int | None, ignore_outputs: bool = False
) -> Terms:
    if options.rounds and max_rounds is not None:
        raise BadInput(
            "--rounds fixes the number of rounds, and --max-rounds lets it vary.", "keep one"
        )
    budget = options.rounds or (DEFAULT_BUDGET if max_rounds is None else max_rounds)
    if not 1 <= budget <= 1000:
        raise BadInput(f"a side cannot have {budget} rounds.", "give from 1 to 1000")
    return Terms(
        threshold=policy.threshold,
        comparisons=policy.cells,
        budget=budget,
        fixed=bool(options.rounds),
        ignore_outputs=ignore_outputs,
    )


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    drops: Sequence[Drop]
    """The jobs of the series that are still live."""


@dataclass(frozen=True)
class Series:
    baseline: Contender
    candidate: Contender
    terms: Terms
    needs: Sequence[Route]
    """What its worker must offer, for this series and for any that follow."""
    settles: Callable[[Comparison], bool] = lambda _: False
    """Whether a comparison that is inconclusive says enough."""

    def step(self, results: Results) -> MoreJobs | Compared:
        jobs = [*results.cell(self.baseline.label), *results.cell(self.candidate.label)]
        live = [job.id for job in jobs if job.status in LIVE]
        pairs = _pairs_that_count(results, jobs)
        ended = list(takewhile(lambda pair: all(job.status not in LIVE for job in pair), pairs))
        latest = None
        # Looks from before these were taken when later pairs were queued, and left the question open.
        for count in range(max(len(pairs) - _MOST_AHEAD + 1, 1), len(ended) + 1):
            latest = self._compare(results, ended[:count])
            if self._is_over(latest, ended[:count]):
                found = explained(latest, *self._sides(ended[:count]))
                return Compared(found, [Drop(job_id) for job_id in live])
        pin = pin_for(results, self.needs, pairs[-1][-1] if pairs else None)
        if pin.given_up:
            return self._without_a_worker(results, ended, pin, live)
        if pin.worker is None:
            wanted = " and ".join(dict.fromkeys(f"({route.describe()})" for route in self.needs))
            said = f"Waiting for one worker that has {wanted}."
            return MoreJobs(messages=[] if results.has_a_log else [said])
        last_round = max((job.round for job in jobs), default=0)
        slots = next((each.slots for each in results.live_workers if each.name == pin.worker), 1)
        if pairs and pin.moved_from:
            said = f"{pin.moved_from} has gone, so the pairs start anew on {pin.worker}."
            drops = [
                Drop(job_id, NOT_NEEDED.model_copy(update={"message": said})) for job_id in live
            ]
            count = self._pairs_to_add(slots, [], [], None)
            return MoreJobs(self._next_pairs(pin.worker, 0, count, last_round), drops, [said])
        count = self._pairs_to_add(slots, pairs, ended, latest)
        new = self._next_pairs(pin.worker, len(pairs), count, last_round)
        if new and latest and latest.change is not None:
            said = f"Round {len(ended)}: {format_change(latest.change)} so far; measuring on."
            return MoreJobs(new, (), [said])
        return MoreJobs(new)

    def _sides(self, pairs: Sequence[Pair]) -> list[Evidence]:
        jobs = [job for pair in pairs for job in pair]
        return [
            Evidence(side.label, jobs=tuple(job for job in jobs if job.cell == side.label))
            for side in (self.baseline, self.candidate)
        ]

    def _counted(self, pairs: Sequence[Pair]) -> int:
        return min(len(side.counted) for side in self._sides(pairs))

    def _compare(self, results: Results, pairs: Sequence[Pair]) -> Comparison:
        baseline, candidate = (results.evidence(s.label, s.jobs) for s in self._sides(pairs))
        terms = self.terms
        outputs = None if terms.ignore_outputs else results.compare_outputs(baseline, candidate)
        sides = (baseline, self.baseline.known), (candidate, self.candidate.known)
        found = weigh(
            baseline, candidate, informed_about(terms.policy, *sides), outputs, terms.rule
        )
        return found.model_copy(update={"paired": True})

    def _is_over(self, found: Comparison, pairs: Sequence[Pair]) -> bool:
        budget, counted = self.terms.budget, self._counted(pairs)
        spent = counted >= budget or len(pairs) >= 2 * budget
        spoilt = len(pairs) >= _MOST_SPOILT and counted == self._counted(pairs[:-_MOST_SPOILT])
        halted = any(side.gap and side.gap.status != "failed" for side in self._sides(pairs))
        if spent or spoilt or halted or found.verdict in ("broken", "incomparable"):
            return True
        decided = found.verdict != "inconclusive" or (counted > 1 and self.settles(found))
        return decided and not self.terms.fixed

    def _pairs_to_add(
        self, slots: int, pairs: Sequence[Pair], ended: Sequence[Pair], latest: Comparison | None
    ) -> int:
        """All that the verdict is likely to take, once those in the queue are running out."""
        sides, budget = (self.baseline, self.candidate), self.terms.budget
        queued, counted = len(pairs) - len(ended), self._counted(ended)
        if any(side.place.no_gpu for side in sides):
            return 1 - queued
        # With one slot, a pair waits behind the one that runs, so that its files are fetched in time.
        # With many, new builds would hold up the measurements that may make them needless.
        fewest = 2 if slots == 1 else 1
        if queued >= fewest:
            return 0
        if self.terms.fixed:
            likely = budget
        elif latest and counted > 1:
            likely = next_wave(counted, latest.rounds_needed, budget)
        else:
            known = [each for side in sides for each in side.known or [NOTHING_KNOWN]]
            likely = first_wave(informed(self.terms.policy, *known), budget)
        return min(max(likely - counted, fewest), _MOST_AHEAD, budget - counted) - queued

    def _next_pairs(self, worker: str, before: int, count: int, last_round: int) -> list[NewJob]:
        """`count` pairs, to follow the `before` pairs that count so far."""

        def jobs(side: Contender, offset: int) -> list[NewJob]:
            engine = side.kept[before + offset] if before + offset < len(side.kept) else None
            maker = RoundMaker(side.request, side.place, side.label, series="pairs")
            return maker.jobs(last_round + offset + 1, engine, worker)

        return [
            job
            for offset in range(count)
            for job in in_turn(
                before + offset + 1, jobs(self.baseline, offset), jobs(self.candidate, offset)
            )
        ]

    def _without_a_worker(
        self, results: Results, ended: Sequence[Pair], pin: Pin, live: Sequence[str]
    ) -> Compared:
        cause = (
            f"worker {pin.worker} has gone, and no other with the same GPU and toolchains is live."
        )
        hint = f"start such a worker, then trtq retry {results.run_id[:8]}"
        found = self._compare(results, ended).model_copy(
            update={"verdict": "inconclusive", "reason": f"The {cause} To go on, {hint}."}
        )
        error = Error(kind="worker_lost", message=f"its {cause}", hint=hint)
        return Compared(found, [Drop(job_id, error, "failed") for job_id in live])


def _pairs_that_count(results: Results, jobs: Sequence[Job]) -> list[Pair]:
    """Those since the series last changed its worker, less any that a step dropped."""
    rounds = groupby(sorted(jobs, key=lambda job: job.round), key=lambda job: job.round)
    pairs = [list(pair) for _, pair in rounds]
    stays = [list(stay) for _, stay in groupby(pairs, lambda pair: pinned_worker(results, pair[0]))]
    return [
        pair
        for pair in (stays[-1] if stays else ())
        if not any(job.error and job.error.kind == NOT_NEEDED.kind for job in pair)
    ]
