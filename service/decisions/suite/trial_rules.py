"""Holds a trial to the stricter of its own rules and those that its baseline was run under."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from trtq.service.decisions.suite.cells import PlannedCell
from trtq.service.decisions.suite.file import SuiteCell
from trtq.shared.model.specs import Spec
from trtq.shared.options import Options
from trtq.shared.options.running import DEFAULT_LAUNCHES
from trtq.shared.values import Json


class BaselineRules(NamedTuple):
    cell: PlannedCell
    """What its suite's file said."""
    spec: Spec


def stricter_rules(
    cell: SuiteCell, options: Options, baseline: BaselineRules
) -> tuple[SuiteCell, Options, tuple[str, ...]]:
    """The cell and its options under the stricter rules, and a note on each rule that it changes."""
    changes = []

    def choose(own: object, theirs: object, stricter: dict[str, Callable[..., Any]]) -> Json:
        chosen = {}
        for name, pick in stricter.items():
            if (before := getattr(theirs, name)) != (after := getattr(own, name)):
                chosen[name] = pick(before, after)
                old, new, held = map(_spelled, (before, after, chosen[name]))
                changes.append(
                    f"The trial changes {name} from {old} to {new}, and is held to {held}."
                )
        return chosen

    def rtol(value: float | None) -> float:
        from trtq.shared.verification.tolerance import Tolerance

        return Tolerance.of(baseline.spec.tolerated, value).rtol

    # Each takes the baseline's value first, which stays where neither is the stricter.
    of_the_file = choose(cell, baseline.cell, {"threshold": min, "ignore_outputs": min})
    stricter: dict[str, Callable[..., Any]] = {
        "verify": max,
        "verify_range": lambda *both: max(both, key=(False, None, True).index),
        "verify_launches": lambda *both: max(both, key=lambda n: n or DEFAULT_LAUNCHES),
        "rtol": lambda *both: min(both, key=rtol),
        "atol": lambda *both: both[0] if None in both else min(both),
        "require": lambda before, after: tuple(dict.fromkeys(before + after)),
        "metric_outputs": lambda before, _: before,
        "unmark_outputs": lambda before, after: tuple(name for name in after if name in before),
    }
    of_the_jobs = choose(options, baseline.spec.options, stricter)
    return replace(cell, **of_the_file), options.model_copy(update=of_the_jobs), tuple(changes)


def _spelled(value: object) -> str:
    return "the default" if value in (None, ()) else json.dumps(value, ensure_ascii=False)


def why_incomparable(cell: SuiteCell, spec: Spec, baseline: BaselineRules) -> str | None:
    """Names what a trial changes that is neither stricter nor looser, such as its data."""
    data, metrics = baseline.spec.data_digest, baseline.spec.files_in("dataset/metrics/")
    changed = {
        "baseline_toolchain": cell.against != baseline.cell.against,
        "the data set or its labels": data not in (None, spec.data_digest),
        "the code of a metric": not metrics.items() <= spec.files.items(),
    }
    if what := " and ".join(name for name, differs in changed.items() if differs):
        return f"The trial changes {what}, so it has not passed its baseline's checks."
    return None
