"""Gives TensorRT a graph as it is, and only if that is refused, its lowered form."""

from collections.abc import Callable

from trtq.shared.model.conversion import CONVERSION
from trtq.shared.model.lowerings import NOTHING_TO_LOWER
from trtq.shared.model.protocol import Report
from trtq.workers.attempt import Attempt
from trtq.workers.conversions import discard_conversion, lay_out_conversion

_REFUSALS = ("build_failed", "conversion_failed", "crashed", "unsupported_model")


def lowering_if_refused(attempt: Attempt, run: Callable[[], Report]) -> Report:
    """`run` parses or builds the model that lies in the attempt's folder."""
    spec, notes, caches = attempt.spec, len(attempt.notes), len(attempt.caches)
    first = lay_out_conversion(attempt) or run()
    may_lower = spec.model and not (spec.model.function or spec.options.as_is)
    if not (may_lower and first.error and first.error.kind in _REFUSALS):
        return first
    was_converted = (attempt.folder / CONVERSION).exists()
    discard_conversion(attempt)
    attempt.lowers = True
    if (failed := lay_out_conversion(attempt)) is None:
        attempt.heartbeat.log("state", f"Trying the lowered graph, since {first.error.message}")
        del attempt.notes[notes:], attempt.caches[caches:]
        return run()
    assert failed.error
    if failed.error.kind not in (NOTHING_TO_LOWER, *_REFUSALS):
        return failed
    if failed.error.kind != NOTHING_TO_LOWER and failed.error.message != first.error.message:
        attempt.note(f"The graph could not be lowered: {failed.error.message}")
    attempt.lowers = False
    discard_conversion(attempt)
    if was_converted:
        lay_out_conversion(attempt)  # A bug report needs the graph that TensorRT failed on.
    return first
