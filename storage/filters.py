"""Conditions that choose jobs, by their own columns or by their run's label, commit and tags."""

from collections.abc import Iterator, Mapping
from typing import Any

from sqlmodel import col, select

from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import parse_pairs
from trtq.shared.text import printable
from trtq.storage.tables import JobRow, RunRow, TagRow

JOB_COLUMNS = "status", "kind", "model", "gpu", "toolchain", "precision", "worker"
"""Those that have an index."""
_FILTERS = *JOB_COLUMNS, "runtime", "commit", "tag"
LIST_FILTERS, EXPORT_FILTERS = (*_FILTERS, "run_id"), (*_FILTERS, "label")


def job_conditions(
    filters: Mapping[str, str | None], since: float | None = None, until: float | None = None
) -> Iterator[Any]:
    """`commit` may be the start of one, and `tag` is `KEY=VALUE`, or several with commas."""
    of_run = col(JobRow.run_id).in_
    for name, given in filters.items():
        if given is None:
            continue
        value = printable(given)
        if name == "label":
            yield of_run(select(RunRow.id).where(RunRow.name == value))
        elif name in ("commit", "tag"):
            yield from map(of_run, runs_with(name, given))
        else:
            yield getattr(JobRow, name) == value
    if since is not None:
        yield col(JobRow.created_at) >= since
    if until is not None:
        yield col(JobRow.created_at) < until


def runs_with(name: str, given: str) -> list[Any]:
    """Queries for the ids of the runs with a `commit` or a `tag`. A run must be in all of them."""
    value = printable(given)
    if name == "tag":
        try:
            tags = parse_pairs(value, "=")
        except ValueError as error:
            raise BadInput(
                f"cannot filter by that tag: {error}.", "a tag such as branch=main"
            ) from None
        return [select(TagRow.run_id).filter_by(name=k, value=v) for k, v in tags.items()]
    commit, start = col(RunRow.commit_sha), value.strip().lower()
    # The range is for the index, which LIKE does not use.
    begins = commit.between(start, start + "g"), commit.startswith(start, autoescape=True)
    return [select(RunRow.id).where(*begins)]
