"""A suite's plan for each cell, and the jobs of a wave of their rounds."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from trtq.service.decisions.sources import KeptEngine, RoundMaker, in_turn
from trtq.service.planning.placement import Place
from trtq.service.planning.requests import Request
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.routing import Offer, Route
from trtq.shared.stats.known import KnownSpread
from trtq.shared.stats.references import Budget
from trtq.shared.values import Value
from trtq.storage.queue import NewJob


class Source(Value):
    """Where the rounds of one side of a cell come from."""

    route: Route
    kept: tuple[KeptEngine, ...] = ()
    """Measured in this order, before any is built."""
    can_build: bool = True
    known: tuple[KnownSpread, ...] = ()


class PlannedCell(Value):
    """What a run keeps of a cell, so that it is judged without the file."""

    name: str
    threshold: float
    ignore_outputs: bool = False
    against: str | None = None
    """The cell of the same run that is its baseline."""
    skipped: str | None = None
    """Why it has no jobs."""
    budget: Budget | None = None
    own: Source | None = None
    """None where it gets no rounds beyond those that were queued at the start."""
    baseline_run: str | None = None
    baseline_known: tuple[KnownSpread, ...] = ()
    again: Source | None = None
    """The baseline, if it is measured tonight."""
    unchanged: bool = False
    """It asks for the very engine that its baseline has."""
    measures_its_baseline: bool = False
    """Its own rounds are of the baseline's engines."""
    note: str | None = None
    changed_rules: tuple[str, ...] = ()
    """As in `CellResult`."""
    incomparable: str | None = None
    """Why a trial cannot pass it."""


@dataclass(frozen=True)
class Order:
    """Some more rounds of one cell."""

    cell: PlannedCell
    numbers: range
    request: Request
    baseline: Request | None = None
    """None where the baseline is not to be measured."""
    worker: str | None = None
    """Where its last pair ran."""
    lost: Collection[str | None] = ()
    """Kept engines that turned out to be gone."""
    no_gpu: bool = False


def wave(orders: Iterable[Order], offers: Sequence[Offer]) -> list[NewJob]:
    """Round by round, so that a bad quarter of an hour costs every cell a little, and none all."""
    pairs_on: Counter[str] = Counter()
    cells = [_rounds(order, offers, pairs_on) for order in orders]
    return list(chain.from_iterable(chain.from_iterable(zip_longest(*cells, fillvalue=[]))))


def _rounds(order: Order, offers: Sequence[Offer], pairs_on: Counter[str]) -> list[list[NewJob]]:
    cell, own, again = order.cell, order.cell.own, order.cell.again
    assert own
    series = order.request.name
    maker = RoundMaker(order.request, Place("", own.route, order.no_gpu), cell.name, series)
    able = [offer for offer in offers if own.route.admits(offer)]
    if cell.measures_its_baseline and (left := [e for e in own.kept if e.id not in order.lost]):
        # GPUs of one kind differ a little, so each engine goes back to the one that measured it.
        names = {offer.name for offer in able}
        engines = {
            number: left[(number - 1 - len(order.lost)) % len(left)] for number in order.numbers
        }
        return [
            maker.jobs(n, e, e.worker if e.worker in names else None) for n, e in engines.items()
        ]
    worker = _worker_for_pairs(order, able, pairs_on) if again and order.baseline else None
    rounds = [maker.jobs(number, _kept(own, number), worker) for number in order.numbers]
    if not (worker and again and order.baseline):
        return rounds
    pairs_on[worker] += len(order.numbers)
    beside = RoundMaker(order.baseline, Place("", again.route), cell.name + BESIDE, series)
    return [
        in_turn(number, beside.jobs(number, _kept(again, number), worker), jobs)
        if again.can_build or _kept(again, number)
        else jobs
        for number, jobs in zip(order.numbers, rounds, strict=True)
    ]


def _kept(source: Source, number: int) -> KeptEngine | None:
    return source.kept[number - 1] if number <= len(source.kept) else None


def _worker_for_pairs(order: Order, able: Sequence[Offer], pairs_on: Counter[str]) -> str | None:
    """None if workers could run the cell, but none of them its baseline too."""
    assert order.cell.again
    both = [offer.name for offer in able if order.cell.again.route.admits(offer)]
    if order.worker in both or not able:
        return order.worker
    return min(both, key=lambda name: pairs_on[name], default=None)
