"""One row of scores does not show how much of it is a bias, so more inputs are generated for it."""

from collections.abc import Callable, Collection

import numpy as np

from trtq.shared.formats.arrays import generate_batch
from trtq.shared.model.specs import Spec
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.scales import FEWEST_FOR_AN_OFFSET as ROWS
from trtq.workers.runner.session import Feed, Outputs

Run = Callable[[Feed], Feed]


def with_few_rows(expected: Expected) -> list[str]:
    free = {*expected.ties.choices, *expected.random}
    floats = {n: a for n, a in expected.outputs.items() if a.dtype.kind == "f" and n not in free}
    return [name for name, a in floats.items() if 0 < a.size < ROWS * max(a.shape, default=1)]


def stacked(spec: Spec, first: Feed, names: Collection[str], run: Run) -> Outputs:
    """Those outputs on more inputs too, along a new first axis, unless their shapes vary."""
    assert spec.model and spec.plan
    seed, given, runs = spec.options.seed, spec.options.input_values, [first]
    for row in range(1, ROWS) if names else ():
        feed = generate_batch(spec.model.inputs, spec.plan.shapes, seed + row, given)
        for name in feed.keys() - given.keys():
            if feed[name].dtype.kind == "f":
                feed[name] *= 1 - row / 10  # After pooling, equally loud noise is all alike.
        runs.append(run(feed))
    steady = (name for name in names if len({each[name].shape for each in runs}) == 1)
    return {name: np.stack([each[name] for each in runs]) for name in steady}
