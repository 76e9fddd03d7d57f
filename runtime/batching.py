"""Joins requests into batches, by the rule of Triton's dynamic batcher."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Protocol, Self

import numpy as np

from trtq.runtime.joined import Joined
from trtq.runtime.padding import batch_sizes, padded_shapes
from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.profiles import Profile

Arrays = Mapping[str, Array]
Batch = Mapping[str, Array | Joined]


class Servable(Protocol):
    """An engine, as far as a batcher needs it."""

    profiles: Sequence[Profile]

    def __call__(self, feed: Batch, /) -> dict[str, Array]: ...

    def prepare(self, *feeds: Batch) -> None: ...


class Ticket(Future[dict[str, Array]]):
    """One request's outputs. Its times are by `time.perf_counter`."""

    def __init__(self, feed: Arrays) -> None:
        super().__init__()
        self.feed, self.arrived = feed, time.perf_counter()
        self.rows = min((len(array) if array.ndim else 1 for array in feed.values()), default=1)
        self.started = self.arrived
        """When an instance took its batch."""
        self.batch = 0
        """The number of requests in that."""


class Batcher:
    """A free instance takes a batch once that is full, or its oldest request has waited the delay.

    A request of other shapes closes a batch, unless `pad` lets zeros fill it up to the longest.
    """

    def __init__(
        self,
        engine: Servable,
        max_batch: int,
        max_delay_ms: float = 0,
        instances: int = 1,
        pad: bool = False,
    ) -> None:
        highs = [min(high[:1] for _, _, high in each.values()) for each in engine.profiles if each]
        if min(max_batch, instances) < 1 or (max_batch > 1 and highs and (max_batch,) > max(highs)):
            raise BadInput(
                f"a batcher cannot have max_batch={max_batch} and instances={instances}.",
                "at least 1 of each, and no larger batch than the engine takes",
            )
        self._engine, self._max_batch, self._pad = engine, max_batch, pad
        self._delay = max_delay_ms / 1000
        self._queue, self._taking = SimpleQueue[Ticket | None](), threading.Lock()
        self._closed = False
        self._next: list[Ticket | None] = []
        """The request that closed the last batch."""
        self._threads = [
            threading.Thread(target=self._serve, daemon=True) for _ in range(instances)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, feed: Arrays) -> Ticket:
        """`feed` has NumPy arrays with the batch as their first axis, usually of one row."""
        if self._closed:
            raise BadInput("the batcher is closed.", "make a new one")
        self._queue.put(answer := Ticket(feed))
        return answer

    def prepare(self, *examples: Arrays, sizes: Sequence[int] = ()) -> None:
        """Prepares the engine for batches of requests like these: by default, of every size."""
        sizes = sizes or batch_sizes(self._engine.profiles, self._max_batch)
        batches = ([Ticket(each)] * size for each in examples for size in sizes)
        self._engine.prepare(*(self._joined(batch) for batch in batches))

    def close(self) -> None:
        """Answers the requests that are waiting, and then stops."""
        self._closed = True
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        while batch := self._take():
            started = time.perf_counter()
            if not (batch := [each for each in batch if each.set_running_or_notify_cancel()]):
                continue
            for each in batch:
                each.started, each.batch = started, len(batch)
            try:
                for each, outputs in zip(batch, self._run(batch), strict=True):
                    each.set_result(outputs)
            except Exception as error:
                for each in batch:
                    each.set_exception(error)

    def _take(self) -> list[Ticket]:
        with self._taking:
            if (first := self._next.pop() if self._next else self._queue.get()) is None:
                return []
            batch, rows, kind = [first], first.rows, self._kind(first)
            while rows < self._max_batch:
                patience = max(first.arrived + self._delay - time.perf_counter(), 0)
                try:
                    more = self._queue.get(timeout=patience)
                except Empty:
                    break
                if not more or rows + more.rows > self._max_batch or self._kind(more) != kind:
                    self._next.append(more)
                    break
                batch.append(more)
                rows += more.rows
            return batch

    def _kind(self, request: Ticket) -> object:
        """Equal for requests that can share a batch. One that is malformed thus fails alone."""
        return {
            name: (a.dtype, a.shape[:1] == (request.rows,), a.ndim if self._pad else a.shape[1:])
            for name, a in request.feed.items()
        }

    def _run(self, batch: Sequence[Ticket]) -> list[dict[str, Array]]:
        outputs = self._engine(feed := self._joined(batch))
        if feed is batch[0].feed:
            return [outputs]
        size = next(iter(feed.values())).shape[0]
        for name, array in outputs.items():
            if array.shape[:1] != (size,):
                raise BadInput(f"the output '{name}' does not start with the batch.", "max_batch=1")
        ends = np.cumsum([each.rows for each in batch]).tolist()
        return [
            {name: array[end - each.rows : end] for name, array in outputs.items()}
            for each, end in zip(batch, ends, strict=True)
        ]

    def _joined(self, batch: Sequence[Ticket]) -> Batch:
        first = batch[0].feed
        if self._max_batch == 1 and any(array.shape[:1] != (1,) for array in first.values()):
            return first  # Its first axis need not be a batch.
        if scalar := next((name for name, array in first.items() if not array.ndim), None):
            raise BadInput(f"the input '{scalar}' does not start with the batch.", "max_batch=1")
        if len(batch) == 1:
            shapes: dict[str, Shape] = {name: array.shape for name, array in first.items()}
        else:
            shapes = {name: _stacked([each.feed[name].shape for each in batch]) for name in first}
        padded = padded_shapes(self._engine.profiles, shapes, self._pad)
        if len(batch) == 1 and padded == shapes:
            return first
        return {
            name: Joined([each.feed[name] for each in batch], shape)
            for name, shape in padded.items()
        }


def _stacked(shapes: Sequence[Shape]) -> Shape:
    rows, *others = zip(*shapes, strict=True)
    return sum(rows), *map(max, others)
