"""Sends requests at one rate, whether or not the earlier ones have been answered."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from trtq.runtime.batching import Batcher, Ticket
from trtq.shared.formats.arrays import Array
from trtq.shared.model.load import LoadPoint, LoadRequest
from trtq.shared.stats.latency import percentile
from trtq.shared.stats.queueing import passes
from trtq.workers.runner.session import Feed

_HOPELESS_SECONDS = 0.5
"""A run stops once a request has waited this much, beyond twice the limit."""


def run_trial(
    batcher: Batcher, requests: Sequence[Feed], gaps: Array, rate: float, asked: LoadRequest
) -> LoadPoint:
    """`gaps` have a mean of 1."""
    clock, answered, errors = (
        time.perf_counter,
        dict[int, tuple[float, ...]](),
        list[BaseException](),
    )
    due = (clock() + np.cumsum(gaps) / rate).tolist()
    hopeless = 2 * asked.limit_ms / 1000 + _HOPELESS_SECONDS

    def record(number: int, answer: Future[Any]) -> None:
        assert isinstance(answer, Ticket)
        errors.extend(filter(None, [answer.exception()]))
        answered[number] = answer.arrived, answer.started, clock(), answer.batch

    for number, request in enumerate(requests):
        if (wait := due[number] - clock()) > 0:
            time.sleep(wait)
        batcher.submit(request).add_done_callback(partial(record, number))
        if errors or clock() - due[min(len(answered), number)] > hopeless:
            break
    while len(answered) <= number:
        time.sleep(1e-3)
    if errors:
        raise errors[0]
    sent, started, ended, batches = np.array([answered[n] for n in range(len(answered))]).T
    latencies = 1000 * (ended - due[: len(ended)])
    passed = len(answered) == len(requests) and passes(latencies, asked)
    # The same share of late requests, over as many as were planned.
    since_sent = np.resize(1000 * (ended - sent), len(requests))
    return LoadPoint(
        requests_per_second=rate,
        requests=len(latencies),
        median_ms=np.median(latencies),
        percentile_ms=percentile(np.sort(latencies), asked.percent),
        waiting_ms=latencies.mean() - 1000 * (ended - started).mean(),
        computing_ms=1000 * (ended - started).mean(),
        mean_batch=len(batches) / np.sum(1 / batches),
        passed=passed,
        generator_late=not passed and passes(since_sent, asked),
    )
