"""The requests of a load test, and when they are due."""

import math
from collections.abc import Iterator
from itertools import compress, cycle, islice

import numpy as np

from trtq.runtime.padding import rounded_up
from trtq.shared.formats.arrays import Array, as_batch, unmasked_value
from trtq.shared.formats.batches import read_pack
from trtq.shared.model.load import ARRIVALS_FILE
from trtq.shared.model.specs import BATCHES_FILE
from trtq.workers.runner.session import Feed, Session
from trtq.workers.runner.work import Work

_MOST_DISTINCT = 1024


class Traffic:
    def __init__(self, work: Work, session: Session) -> None:
        self._work, self._session = work, session
        replays = ARRIVALS_FILE in work.spec.files
        self._recorded = np.fromfile(work.folder / ARRIVALS_FILE) if replays else None
        rows = {
            shape[:1] for shape in (*session.shapes.values(), *work.found["output_shapes"].values())
        }
        open_ = (
            t.shape and not isinstance(t.shape[0], int) and not t.holds_shape
            for t in session.inputs
        )
        self.can_batch = len(rows) == 1 and all(open_)
        """Every input and output starts with a dynamic batch. Otherwise a request is a whole feed."""
        self.requests = (
            list(islice(self._rows(), _MOST_DISTINCT)) if self.can_batch else [session.feed]
        )
        feeds = *self.requests, session.feed
        self.pads = (
            len({tuple(each[t.name].shape[1:] for t in session.inputs) for each in feeds}) > 1
        )
        sizes = list(map(_padded_size, self.requests))
        distinct, self._lengths = np.unique(sizes, return_inverse=True)
        self.by_length = [list(compress(self.requests, sizes == each)) for each in distinct]
        """The requests of each length that batches are padded to, the shortest first."""

    def draw(self, count: int, seed: int) -> tuple[Array, list[int]]:
        """The times between so many arrivals, with a mean of 1, and each one's request."""
        rng = np.random.default_rng([self._work.options.seed, seed])
        recorded = self._recorded
        gaps = rng.exponential(size=count) if recorded is None else np.resize(recorded, count)
        return gaps / (gaps.mean() or 1), rng.integers(len(self.requests), size=count).tolist()

    def in_whole_replays(self, count: int) -> int:
        """At least so many requests. A part of a recording may lack its bursts, or its pauses."""
        length = 1 if self._recorded is None else len(self._recorded)
        return math.ceil(count / length) * length

    def endless(self) -> Iterator[Feed]:
        """All requests equally often, in a shuffled order."""
        order = np.random.default_rng(self._work.options.seed).permutation(len(self.requests))
        return cycle(self.requests[at] for at in order)

    def lengths_of(self, requests: list[int]) -> list[int]:
        """As positions in `by_length`."""
        return list(map(int, self._lengths[requests]))

    def _rows(self) -> Iterator[Feed]:
        feeds: Iterator[Feed] = iter([self._session.feed])
        if BATCHES_FILE in self._work.spec.files:
            batches = read_pack(self._work.folder / BATCHES_FILE)
            feeds = (
                as_batch(b.arrays, self._session.inputs, b.name, any_rows=True) for b in batches
            )
        for feed in feeds:
            for row in range(len(next(iter(feed.values())))):
                yield self._without_padding({name: a[row : row + 1] for name, a in feed.items()})

    def _without_padding(self, request: Feed) -> Feed:
        """Cuts off the tokens at the end that its attention mask hides, where the length is open."""
        for mask in (
            t for t in self._session.inputs if len(t.shape) == 2 and unmasked_value(t.name)
        ):
            seen = np.flatnonzero(request[mask.name])
            if isinstance(axis := mask.shape[1], str) and seen.size:
                along = [t.name for t in self._session.inputs if t.shape[1:2] == (axis,)]
                return {**request, **{name: request[name][:, : seen[-1] + 1] for name in along}}
        return request


def _padded_size(request: Feed) -> int:
    return sum(int(np.prod(list(map(rounded_up, array.shape)))) for array in request.values())
