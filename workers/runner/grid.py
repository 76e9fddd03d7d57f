"""The points of --at: prepared and verified beside other jobs, and then timed in one turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from statistics import median
from typing import TypeVar

import numpy as np

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import digest_of
from trtq.shared.formats.batches import Batch, read_pack
from trtq.shared.formats.grids import format_dims
from trtq.shared.model.measurements import OutputCheck, ShapeCheck
from trtq.shared.model.other_shapes import points_of
from trtq.shared.model.points import Point, count_tokens
from trtq.shared.model.protocol import REFERENCE_POINTS
from trtq.shared.stats.latency import is_stable, summarize
from trtq.shared.values import Json
from trtq.shared.verification.accuracy import unless_empty
from trtq.shared.verification.elements import unchecked
from trtq.workers.runner.evaluation import ElementCheck
from trtq.workers.runner.session import Feed, Outputs, PreparedPoint, Session, Timing
from trtq.workers.runner.shape_range import CANNOT_RUN, ShapeFinding, check_at_shape, feed_at
from trtq.workers.runner.work import Work

_CHANGES_OF_SHAPE = 5
_Item = TypeVar("_Item")


@dataclass
class _Entry:
    """A point while it is worked on. It holds no tensors, so a grid takes no more memory than one."""

    point: Point
    prepared: PreparedPoint | JobFailure
    checks: dict[str, OutputCheck] = field(default_factory=dict)
    """Each output on its worst launch."""
    digests: set[str] = field(default_factory=set)
    """Of the outputs that were checked."""

    def update(self, **fields: object) -> None:
        self.point = self.point.model_copy(update=fields)

    def unseen(self, launched: Sequence[Outputs]) -> Iterator[Outputs]:
        """Most engines repeat themselves bit for bit, and that takes far less time to see."""
        for outputs in launched:
            if (digest := digest_of(outputs)) not in self.digests:
                self.digests.add(digest)
                yield outputs

    @property
    def finding(self) -> ShapeFinding:
        case = ShapeCheck(profile=self.point.profile, end="point", shapes=self.point.shapes)
        return ShapeFinding(case, format_dims(self.point.dims), tuple(self.checks.values()))


class Grid:
    def __init__(self, work: Work, session: Session) -> None:
        self._work, self._session = work, session
        self._entries: list[_Entry] = []
        self._check: ElementCheck | None = None
        self._has_reference = False
        for planned in self._each("Preparing the points", points_of(work.spec)):
            point = Point(**dict(planned))
            try:
                prepared = session.prepare_point(planned, self._feed(point))
            except JobFailure as failure:
                if failure.kind not in CANNOT_RUN:
                    raise
                self._entries.append(_Entry(point, failure))
                continue
            first_ms = None if point.shapes == session.shapes else prepared.first_request_ms
            self._entries.append(entry := _Entry(point, prepared))
            entry.update(profile=prepared.profile, first_request_ms=first_ms)
        self._change_shapes(1)  # It loads kernels, which need not take a turn.

    @property
    def findings(self) -> list[ShapeFinding]:
        return [entry.finding for entry in self._entries if entry.checks]

    @property
    def wrong(self) -> bool:
        return any(finding.passed is False for finding in self.findings)

    def verify(self, check: ElementCheck, has_reference: bool) -> None:
        self._check, self._has_reference = check, has_reference
        entries = self._each("Verifying the points", self._entries)
        for entry, reference in zip(entries, self._references(), strict=False):
            if isinstance(entry.prepared, JobFailure):
                if not self._work.options.verify:
                    raise entry.prepared
                self._judge(entry, entry.prepared, reference)
                continue
            feed = self._feed(entry.point)
            for _ in range(self._work.options.verify_launches or 1):
                for outputs in entry.unseen(entry.prepared.launch(feed)):
                    self._judge(entry, outputs, reference)
        self._record()

    def measure(self) -> list[Json]:
        """Times each point, and checks its last timed launch. Returns their environments."""
        environments = []
        for index, entry in enumerate(self._each("Measuring the points", self._entries)):
            if isinstance(entry.prepared, PreparedPoint):
                timing, launched = entry.prepared.measure(self._feed(entry.point))
                entry.update(**_figures(entry.point, timing))
                environments.append(timing.environment)
                for outputs in entry.unseen(launched):
                    self._judge(entry, outputs, next(islice(self._references(), index, None)))
        if extra := self._change_shapes(_CHANGES_OF_SHAPE):
            self._work.found["shape_change_ms"] = max(median(extra), 0)
        self._record()
        return environments

    def _each(self, phase: str, items: Sequence[_Item]) -> Iterator[_Item]:
        """Reports the progress."""
        if items:
            self._work.begin(phase, len(items))
            for index, item in enumerate(items):
                yield item
                self._work.step(phase, index)
            self._work.end(phase)

    def _feed(self, point: Point) -> Feed:
        return feed_at(self._work.spec, point.shapes)

    def _references(self) -> Iterator[Batch | None]:
        path = self._work.folder / REFERENCE_POINTS
        return read_pack(path) if self._has_reference else repeat(None)

    def _judge(self, entry: _Entry, result: Outputs | JobFailure, reference: Batch | None) -> None:
        def run() -> Outputs:
            if isinstance(result, JobFailure):
                raise result
            return result

        assert self._check
        found = unless_empty(check_at_shape(self._work, run, reference, self._check))
        checks = found.outputs
        if not checks and found.cause and self._work.options.verify:
            # Requirements can pass a job that has no reference, but they say nothing of a point.
            name = next(iter(self._work.found["output_shapes"]))
            checks = (unchecked(name, found.cause, f"has no reference ({found.reason})"),)
        for check in checks:
            before = entry.checks.get(check.name, check)
            entry.checks[check.name] = max(before, check, key=lambda each: each.badness)

    def _change_shapes(self, times: int) -> list[float]:
        """Goes to and fro between a profile's first and last point. Returns what each change added."""
        ready = [each.point for each in self._entries if isinstance(each.prepared, PreparedPoint)]
        pairs = ((a, b) for a in ready for b in reversed(ready) if a.profile == b.profile)
        pair = next(((a, b) for a, b in pairs if a is not b), ())
        feeds = [(self._feed(point), point.profile) for point in pair]
        requests = [self._session.time_requests(*feed) for feed in feeds * times]
        return [changed - repeated for changed, repeated in requests]

    def _record(self) -> None:
        self._work.found["points"] = tuple(
            entry.point.model_copy(update={"verified": entry.finding.passed})
            for entry in self._entries
        )


def _figures(point: Point, timing: Timing) -> Json:
    stages = [timing.series[name] for name in ("h2d", "compute", "d2h") if name in timing.series]
    total = np.sum([np.asarray(samples, "<f4") for samples in stages], axis=0)
    latency, tokens = summarize(total), count_tokens(point.shapes)
    return {
        "median_ms": latency.median,
        "p99_ms": latency.p99,
        "stable": is_stable(total),
        "tokens_per_second": tokens and tokens * 1000 / latency.median,
    }
