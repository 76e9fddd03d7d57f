"""Two engines side by side: by block, and by the layers that `compare` would name."""

from trtq.service.rounds.layers import attribute
from trtq.service.rounds.result import LayerChange
from trtq.shared.model.explanations import Explanation
from trtq.shared.model.measurements import LayerTime
from trtq.shared.values import Value


class BlockChange(Value):
    name: str
    baseline_ms: float
    candidate_ms: float

    @property
    def change_ms(self) -> float:
        return self.candidate_ms - self.baseline_ms


class ExplainedPair(Value):
    baseline: Explanation
    candidate: Explanation
    blocks: tuple[BlockChange, ...]
    layers: tuple[LayerChange, ...]
    """Both have the largest change first."""


def contrast(baseline: Explanation, candidate: Explanation) -> ExplainedPair:
    before, after = map(_by_block, (baseline, candidate))
    blocks = [
        BlockChange(name=name, baseline_ms=before.get(name, 0), candidate_ms=after.get(name, 0))
        for name in before | after
    ]
    change_ms = (candidate.ms or 0) - (baseline.ms or 0)
    return ExplainedPair(
        baseline=baseline,
        candidate=candidate,
        blocks=sorted(blocks, key=lambda block: -abs(block.change_ms)),
        layers=attribute([_times(baseline)], [_times(candidate)], change_ms),
    )


def _by_block(found: Explanation) -> dict[str, float]:
    rest = {"(copies)": found.copies_ms, "(in no layer)": found.unaccounted_ms}
    blocks = {group.name: group.ms or 0 for group in found.grouped("block")}
    return blocks | {name: ms for name, ms in rest.items() if ms}


def _times(found: Explanation) -> list[LayerTime]:
    return [
        LayerTime(name=layer.name, ms=layer.ms or 0, mean_ms=layer.ms or 0, sources=layer.nodes)
        for layer in found.layers
    ]
