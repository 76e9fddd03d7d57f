"""Finds the cells and rounds of a run: by their jobs, or by the words that a user gave."""

from collections.abc import Iterable, Sequence

from trtq.shared.errors import BadInput, NotFound, suggest
from trtq.shared.model.results import Job, Run
from trtq.shared.text import quoted


def by_cell(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    cells: dict[str, list[Job]] = {}
    for job in jobs:
        cells.setdefault(job.cell, []).append(job)
    return cells


def round_of(run: Run, job_id: str) -> list[Job]:
    """A build with its benchmark, from the id of either."""
    head = next(job.depends_on or job.id for job in run.jobs if job.id == job_id)
    return [job for job in run.jobs if head in (job.id, job.depends_on)]


class SeveralCells(BadInput):
    """A name fits several cells. A page offers the choice among `cells`."""

    cells: Sequence[str] = ()


def match_cells(wanted: str | None, names: Sequence[str], owner: str) -> list[str]:
    """The cell with this name, or else those whose names hold all of its words.

    Whole words go before parts of words, so that `batch=1` is not also `batch=16`.
    """
    if wanted in names:
        return [str(wanted)]
    words = (wanted or "").casefold().split()
    found = [name for name in names if all(word in name.casefold() for word in words)]
    if not found:
        near = suggest(wanted or "", list(names))
        raise NotFound(f"{owner} has no cell '{wanted}'.{near}", f"one of {quoted(names)}")
    return [name for name in found if set(words) <= set(name.casefold().split())] or found


def chosen_cells(wanted: Sequence[str], names: Sequence[str], owner: str) -> list[str]:
    """All that match any `--cell`. An empty one, as from an unset variable, would match them all."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if not all(words.strip() for words in wanted):
        raise BadInput("--cell is empty.", f"leave it out, or give one of {quoted(names)}")
    chosen = {name for words in wanted for name in match_cells(words, names, owner)}
    return [name for name in names if name in chosen]


def pick_cell(wanted: str | None, names: Sequence[str], owner: str, hint: str) -> str:
    """The only cell that matches."""
    if len(found := match_cells(wanted, names, owner)) > 1:
        like = f" like '{wanted}'" if wanted else ""
        several = SeveralCells(f"{owner} has several cells{like}: {quoted(found)}.", hint)
        several.cells = found
        raise several
    return found[0]
