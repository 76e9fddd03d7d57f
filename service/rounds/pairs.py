"""Cold rounds of two sides in turn on one worker, until there is a verdict.

A comparison is one such series of pairs, and a bisection is several.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby, takewhile
from typing import Any, Literal, NamedTuple

from trtq.service.context import Context
from trtq.service.planning.checks import refuse_given, without_unused_calibration
from trtq.service.planning.requests import Planner, Request, refuse_output_files
from trtq.service.results import Results
from trtq.service.rounds.comparison import weigh
from trtq.service.rounds.evidence import Evidence, evidence_of
from trtq.service.rounds.layers import explained
from trtq.service.rounds.outputs import OutputComparer
from trtq.service.rounds.past_spreads import Spreads, policy_for, with_spreads
from trtq.service.rounds.pinning import describe_needs, pin_for, pinned_worker, shared_places
from trtq.service.rounds.result import Comparison
from trtq.service.rounds.stopping import DEFAULT_ROUNDS, LARGEST_BUDGET, Budget
from trtq.service.rounds.waves import Contender, wave
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.results import LIVE, NOT_NEEDED, Error, Job
from trtq.shared.model.routing import Route
from trtq.shared.options import Options
from trtq.shared.stats.policy import THRESHOLD, Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement
from trtq.shared.units import format_change
from trtq.shared.values import Value
from trtq.storage.plans import Drop, MoreJobs
from trtq.storage.queue import NewJob

# The most pairs that are queued at once. Those that are left when the verdict is in are skipped.
_MOST_AHEAD = 8

Pair = list[Job]


def side_request(
    context: Context,
    planner: Planner,
    model: PathLike,
    toolchain: str | None,
    *layers: Mapping[str, Any],
    calibration_shared: bool = False,
) -> Request:
    """One side of a paired run. With `calibration_shared`, it may be given data that it has no use for."""
    options = context.options(*layers)
    if calibration_shared:
        options = without_unused_calibration(options)
    refuse_output_files(options)
    refuse_given(options, ["each"], "spreads a run, and these rounds share one GPU")
    if toolchain:
        options = options.replace(on=options.on | {"toolchain": toolchain})
    return planner.model_request("submit", model, options)


def contenders(
    context: Context, labels: Sequence[str], requests: Sequence[Request], patient: bool
) -> list[Contender]:
    """Sides that one worker can take, each with what earlier runs show of its spread."""
    found, sides = shared_places(context, requests, patient), []
    past, offers = Spreads(context.store), context.fleet().registered
    for label, request, place in zip(labels, requests, found, strict=True):
        spreads = past.expected(request, place.route, offers)
        sides.append(Contender(label=label, request=request, place=place, spreads=spreads))
    return sides


class Terms(Value):
    """How the user wants a series of pairs judged."""

    threshold: float = THRESHOLD
    comparisons: int = 1
    """How many share the false-alarm rate."""
    budget: int = DEFAULT_ROUNDS
    """The most rounds a side that count."""
    fixed: bool = False
    """Runs the whole budget, and judges the times once."""
    ignore_outputs: bool = False

    @classmethod
    def of(
        cls,
        options: Options,
        threshold: float,
        max_rounds: int | None,
        ignore_outputs: bool = False,
    ) -> "Terms":
        """Checks what the user gave."""
        if options.rounds and max_rounds is not None:
            raise BadInput(
                "--rounds fixes the rounds, and --max-rounds lets them vary.", "keep one"
            )
        budget = options.rounds or (DEFAULT_ROUNDS if max_rounds is None else max_rounds)
        if not 1 <= budget <= LARGEST_BUDGET:
            raise BadInput(f"a side cannot have {budget} rounds.", f"give 1 to {LARGEST_BUDGET}")
        return cls(
            threshold=Policy(threshold).threshold,
            budget=budget,
            fixed=bool(options.rounds),
            ignore_outputs=ignore_outputs,
        )

    @property
    def flags(self) -> list[str]:
        """The words of a command line that give them. --rounds is among the options."""
        words = ["--threshold", f"{self.threshold * 100:g}%"] * (self.threshold != THRESHOLD)
        if not self.fixed and self.budget != DEFAULT_ROUNDS:
            words += ["--max-rounds", str(self.budget)]
        return words + ["--ignore-outputs"] * self.ignore_outputs


class Compared(NamedTuple):
    comparison: Comparison
    drops: Sequence[Drop]
    """The jobs of the series that are still live."""


class PairedRounds:
    """One series of pairs, within one step of a decision. Its sides' labels must be its own."""

    def __init__(
        self,
        results: Results,
        baseline: Contender,
        candidate: Contender,
        terms: Terms,
        settles: Callable[[Comparison], bool] = lambda _: False,
    ) -> None:
        """`settles` says whether a comparison that is inconclusive says enough."""
        self._results, self._sides, self._terms = results, (baseline, candidate), terms
        self._settles, self._outputs = settles, OutputComparer(results.store)
        self._budget = Budget(least=terms.budget if terms.fixed else 1, most=terms.budget)
        self._policy = Policy(terms.threshold, cells=terms.comparisons)
        self._jobs = [*results.cell(baseline.label), *results.cell(candidate.label)]

    def step(self, later: Sequence[Route] = (), anywhere: bool = False) -> MoreJobs | Compared:
        """`later` are the routes of any series to follow, which its worker must suit too.

        A series begins on the worker that the run has had so far, unless it may begin `anywhere`.
        """
        results, pairs = self._results, self._pairs
        ended = list(takewhile(lambda pair: all(job.status not in LIVE for job in pair), pairs))
        latest = None
        # Looks from before these were taken when later pairs were queued, and left the question open.
        for count in range(max(len(pairs) - _MOST_AHEAD + 1, 1), len(ended) + 1):
            latest = self._compare(ended[:count])
            if self._is_over(latest, ended[:count]):
                return Compared(explained(latest, *self._evidence(ended[:count])), self._drops())
        needs = [*(side.place.route for side in self._sides), *later]
        so_far = pairs[-1] if pairs else () if anywhere else results.run.jobs
        worker, lost = pin_for(results, needs, so_far[-1] if so_far else None)
        if worker is None:
            said = f"Waiting for one worker that has {describe_needs(needs)}."
            return MoreJobs(messages=[] if results.has_a_log else [said])
        if lost:
            return self._without_a_worker(ended, worker)
        if pairs and (gone := pinned_worker(results, pairs[-1][-1])) != worker:
            said = f"{gone} has gone, so the pairs start anew on {worker}."
            drops = self._drops(NOT_NEEDED.model_copy(update={"message": said}))
            return MoreJobs(self._next_wave(worker, [], [], None), drops, [said])
        new = self._next_wave(worker, pairs, ended, latest)
        if new and latest and latest.change is not None:
            said = f"Round {len(ended)}: {format_change(latest.change)} so far; measuring on."
            return MoreJobs(new, (), [said])
        return MoreJobs(new)

    @cached_property
    def _pairs(self) -> list[Pair]:
        """Those since the series last changed its worker, less any that a step dropped."""
        rounds = groupby(sorted(self._jobs, key=lambda job: job.round), key=lambda job: job.round)
        pairs = [list(pair) for _, pair in rounds]
        by_worker = groupby(pairs, lambda pair: pinned_worker(self._results, pair[0]))
        stays = [list(stay) for _, stay in by_worker]
        return [
            pair
            for pair in (stays[-1] if stays else ())
            if not any(job.error and job.error.kind == NOT_NEEDED.kind for job in pair)
        ]

    def _drops(
        self, reason: Error = NOT_NEEDED, status: Literal["skipped", "failed"] = "skipped"
    ) -> list[Drop]:
        return [Drop(job.id, reason, status) for job in self._jobs if job.status in LIVE]

    def _evidence(self, pairs: Sequence[Pair]) -> list[Evidence]:
        jobs = list(chain.from_iterable(pairs))
        return [
            Evidence(side.label, jobs=tuple(job for job in jobs if job.cell == side.label))
            for side in self._sides
        ]

    def _counted(self, pairs: Sequence[Pair]) -> int:
        return min(len(side.counted) for side in self._evidence(pairs))

    def _judge(self, baseline: Rounds, candidate: Rounds, policy: Policy) -> Judgement:
        """On as many rounds of each side, so that there is one look for each pair that counts."""
        count = min(len(baseline), len(candidate))
        return self._budget.judge(baseline[:count], candidate[:count], policy, count)

    def _compare(self, pairs: Sequence[Pair]) -> Comparison:
        store = self._results.store
        before, after = (
            evidence_of(store, side.label, side.jobs) for side in self._evidence(pairs)
        )
        outputs = None if self._terms.ignore_outputs else self._outputs.compare(before, after)
        baseline, candidate = self._sides
        policy = policy_for(self._policy, (before, baseline.spreads), (after, candidate.spreads))
        found = weigh(before, after, policy, outputs, self._judge)
        return found.model_copy(update={"paired": True})

    def _is_over(self, found: Comparison, pairs: Sequence[Pair]) -> bool:
        halted = any(side.gap and side.gap.status != "failed" for side in self._evidence(pairs))
        if halted or found.verdict in ("broken", "incomparable"):
            return True
        counted = self._counted(pairs)
        if counted > 1 and counted >= self._budget.least and self._settles(found):
            return True
        room = self._budget.room([bool(self._counted([pair])) for pair in pairs])
        return not (room and self._budget.next_wave(counted, found))

    def _next_wave(
        self, worker: str, pairs: Sequence[Pair], ended: Sequence[Pair], latest: Comparison | None
    ) -> list[NewJob]:
        """All the pairs that the verdict is likely to take, once those in the queue are running out."""
        queued, counted = len(pairs) - len(ended), self._counted(ended)
        slots = next((each.slots for each in self._results.live_workers if each.name == worker), 1)
        # With one slot, a pair waits behind the one that runs, so that its files are fetched in time.
        # With many, new builds would hold up the measurements that may make them needless.
        fewest = 2 if slots == 1 else 1
        if any(side.place.no_gpu for side in self._sides):
            fewest = likely = 1
        elif latest:
            likely = self._budget.next_wave(counted, latest)
        else:
            spreads = (side.spreads for side in self._sides)
            likely = self._budget.first_wave(with_spreads(self._policy, *spreads))
        if queued >= fewest:
            return []
        count = min(max(likely, fewest), _MOST_AHEAD, self._budget.most - counted) - queued
        first = 1 + max((job.round for job in self._jobs), default=0)
        sides = [side.after(len(pairs)) for side in self._sides]
        return list(chain.from_iterable(wave(sides, range(first, first + count), worker)))

    def _without_a_worker(self, ended: Sequence[Pair], worker: str) -> Compared:
        cause = f"worker {worker} has gone, and no other with the same GPU and toolchains is live."
        hint = f"start such a worker, then trtq retry {self._results.run_id[:8]}"
        found = self._compare(ended).model_copy(
            update={"verdict": "inconclusive", "reason": f"The {cause} To go on, {hint}."}
        )
        error = Error(kind="worker_lost", message=f"its {cause}", hint=hint)
        return Compared(found, self._drops(error, "failed"))
