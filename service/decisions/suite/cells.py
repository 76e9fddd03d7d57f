"""A suite's plan for each cell, and the jobs of a wave of their rounds."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from pydantic import Field

from trtq.service.planning.placement import Place
from trtq.service.planning.requests import Request
from trtq.service.rounds.past_spreads import PastSpread
from trtq.service.rounds.stopping import Budget
from trtq.service.rounds.waves import Contender, RoundSource, wave
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.routing import Offer, Route
from trtq.shared.values import Value
from trtq.storage.queue import NewJob


class Source(RoundSource):
    """Where the rounds of one side of a cell come from."""

    route: Route
    can_build: bool = True


class PlannedCell(Value):
    """What a run keeps of a cell, so that it is judged without the file."""

    model_config = RoundSource.model_config

    name: str
    threshold: float
    ignore_outputs: bool = False
    against: str | None = None
    """The cell of the same run that is its baseline."""
    skipped: str | None = None
    """Why it has no jobs."""
    budget: Budget | None = None
    """None where there is no GPU, so that it is only built."""
    own: Source | None = None
    """None where it gets no rounds beyond those that were queued at the start."""
    baseline_run: str | None = None
    baseline_spreads: tuple[PastSpread, ...] = Field((), alias="baseline_known")
    beside: Source | None = Field(None, alias="again")
    """The baseline, if it is measured tonight, in turn with the cell's own rounds."""
    unchanged: bool = False
    """It asks for the very engine that its baseline has."""
    runs_alike: bool = False
    """It asks for its baseline's benchmark options."""
    measures_its_baseline: bool = False
    """Its own rounds are of the baseline's engines."""
    note: str | None = None
    changed_rules: tuple[str, ...] = ()
    """As in `CellResult`."""
    incomparable: str | None = None
    """Why a trial cannot pass it."""

    @property
    def rounds(self) -> Budget:
        """With no budget, what was queued at the start is judged once, and nothing is added."""
        return self.budget or Budget(least=0, most=0)

    @property
    def is_compared(self) -> bool:
        return bool(self.against or self.baseline_run)


@dataclass(frozen=True)
class CellWave:
    """Some more rounds of one cell."""

    cell: PlannedCell
    request: Request
    baseline: Request | None = None
    """None where the baseline is not to be measured."""
    numbers: range = range(0)
    worker: str | None = None
    """Where its last pair ran."""
    lost: Collection[str | None] = ()
    """Stored engines that turned out to be gone."""


def jobs_of_waves(waves: Iterable[CellWave], offers: Sequence[Offer]) -> list[NewJob]:
    """Round by round, so that a bad quarter of an hour costs every cell a little, and none all."""
    pairs_on: Counter[str] = Counter()
    cells = [_rounds(each, offers, pairs_on) for each in waves]
    return list(chain.from_iterable(chain.from_iterable(zip_longest(*cells, fillvalue=[]))))


def _rounds(asked: CellWave, offers: Sequence[Offer], pairs_on: Counter[str]) -> list[list[NewJob]]:
    cell, numbers, series = asked.cell, asked.numbers, asked.request.name
    assert cell.own

    def side(label: str, request: Request, source: Source) -> Contender:
        # A side that cannot be built has no job in the rounds after its last engine.
        request = request if source.can_build else replace(request, steps=())
        place = Place("", source.route, no_gpu=not cell.budget)
        engines = source.engines[numbers.start - 1 :]
        return Contender(label=label, request=request, place=place, engines=engines)

    own = side(cell.name, asked.request, cell.own)
    able = {offer.name: offer for offer in offers if cell.own.route.admits(offer)}
    left = [engine for engine in cell.own.engines if engine.id not in asked.lost]
    if cell.measures_its_baseline and left:
        rounds = []
        for number in numbers:
            engine = left[(number - 1 - len(asked.lost)) % len(left)]
            # GPUs of one kind differ a little, so each engine goes back to the one that measured it.
            worker = engine.worker if engine.worker in able else None
            alone = own.model_copy(update={"engines": (engine,)})
            rounds += wave([alone], range(number, number + 1), worker, series)
        return rounds
    if cell.beside and asked.baseline:
        both = [name for name, offer in able.items() if cell.beside.route.admits(offer)]
        least_busy = min(both, key=lambda name: pairs_on[name], default=None)
        if worker := asked.worker if asked.worker in both or not able else least_busy:
            pairs_on[worker] += len(numbers)
            baseline = side(cell.name + BESIDE, asked.baseline, cell.beside)
            return wave([baseline, own], numbers, worker, series)
    return wave([own], numbers, None, series)
