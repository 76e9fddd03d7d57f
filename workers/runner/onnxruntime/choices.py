"""One discrete choice of a graph, and how its arguments are nudged."""

from collections.abc import Collection, Mapping

import numpy as np
from onnx import NodeProto, helper

from trtq.shared.formats.arrays import Array, numpy_type
from trtq.shared.verification.dependence import cast_target, label, nodes_within, subgraphs
from trtq.shared.verification.lists import Listing
from trtq.shared.verification.nudges import Contest, Nudge, drawn_together, shifted
from trtq.shared.verification.operators import COMPARISONS, LISTS, ROUNDINGS, SELECTIONS
from trtq.shared.verification.suppression import Limits, kept_boxes, overlap_room
from trtq.shared.verification.tolerance import Tolerance, is_integer, widened

Values = Mapping[str, Array]


class Choice:
    def __init__(
        self, node: NodeProto, salt: int, level: int, inexact: Collection[str], limit: Tolerance
    ) -> None:
        """`salt` tells its random nudges from those of other choices."""
        self.node, self.op, self.level, self.label = node, node.op_type, level, label(node)
        self._salt, self._inexact, self._limit = salt, inexact, limit
        self._attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self.lists = any(each.op_type in LISTS for each in nodes_within([node]))
        self.rounds = self.op in ROUNDINGS or self.op == "Relu"
        self.shifts = self.op not in (SELECTIONS | LISTS) - {"NonMaxSuppression"}
        self.blind = self.op == "MaxPool" or any(subgraphs(node))
        """Its scores cannot be told apart in what it reads."""
        self._contest: tuple[Array, Contest] | None = None

    @property
    def _axis(self) -> int:
        default = 0 if self.op in ("ArgMax", "ArgMin") else -1
        return int(self._attributes.get("axis", default))

    def _moves(self, name: str, values: Values) -> bool:
        return name in self._inexact and not is_integer(values[name]) and values[name].size > 0

    def contest(self, values: Values) -> Contest | None:
        """Its scores, if it chooses among any."""
        if self.op not in SELECTIONS:
            return None
        name = self.node.input[self.op == "NonMaxSuppression"]
        if not self._moves(name, values):
            return None
        scores = values[name]
        if self._contest is None or self._contest[0] is not scores:
            places = scores.shape[-1] if self.op == "NonMaxSuppression" else 1
            if self.op == "TopK":
                places = int(self._attributes.get("k") or values[self.node.input[1]].item())
            largest = self.op != "ArgMin" and self._attributes.get("largest", 1)
            self._contest = scores, Contest(scores, self._axis, largest, places, self._limit)
        return self._contest[1]

    def nudged(self, values: Values, nudge: Nudge) -> dict[str, Array]:
        """New values for some of what it reads."""
        inputs, changed = self.node.input, {}
        lifts = nudge.lift and nudge.level in (None, self.level)
        if lifts and (contest := self.contest(values)):
            changed[inputs[self.op == "NonMaxSuppression"]] = contest.nudged(nudge, self._salt)
        if not (self.shifts and nudge.shift):
            return changed
        if self.op == "NonMaxSuppression":
            return changed | self._suppression_limits(values, nudge)
        if self.op == "Equal":
            pair, share = [values[name] for name in inputs], abs(nudge.shift)
            return {inputs[0]: drawn_together(pair[0], pair[1], share, self._limit)}
        names = [name for name in values if self._moves(name, values)]
        for name in names if self.blind else names[:1]:
            changed[name] = self._shifted(name, values[name], nudge)
        return changed

    def _shifted(self, name: str, values: Array, nudge: Nudge) -> Array:
        by = nudge.shift * nudge.signs(values.shape, self._salt)
        if self.op in COMPARISONS and self.op.startswith("Less") == (name == self.node.input[0]):
            by = -by  # So that all comparisons lean towards true together.
        if self.rounds and np.array_equal(wide := widened(values), np.rint(wide)):
            return values  # Whole numbers that were only held as floats.
        moved = shifted(values, by, self._limit)
        if (target := cast_target(self.node)) and (dtype := numpy_type(target)).kind in "iu":
            moved = np.clip(moved, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(values.dtype)
        return np.asarray(moved)

    def _suppression_limits(self, values: Values, nudge: Nudge) -> dict[str, Array]:
        overlap, least_score = (*self.node.input[3:], "", "")[:2]
        by, changed = nudge.shift * nudge.signs((), self._salt), {}
        if overlap:
            moved = np.clip(values[overlap] + overlap_room(self._limit) * by, 0, 1)
            changed[overlap] = np.asarray(moved, values[overlap].dtype)
        if least_score and nudge.seed is None:
            changed[least_score] = np.asarray(shifted(values[least_score], -by, self._limit))
        return changed

    def settle(self, results: dict[str, Array], values: Values, nudge: Nudge) -> None:
        """Corrects what the node gave for nudged arguments. `values` are those before the nudge."""
        inputs, outputs = self.node.input, self.node.output
        if self.op == "TopK":
            # The nudge decides which scores are taken, and must not show in their values.
            best = np.take_along_axis(values[inputs[0]], results[outputs[1]], self._axis)
            results[outputs[0]] = best
        elif self.op == "NonMaxSuppression" and nudge.bound:
            given = zip((*inputs[2:], "", "", ""), (0, 0.0, -np.inf), strict=False)
            limits = Limits._make(values[name].item() if name else usual for name, usual in given)
            boxes, scores, kept = values[inputs[0]], values[inputs[1]], results[outputs[0]]
            centred = bool(self._attributes.get("center_point_box"))
            if limits.most:
                sure, possible = kept_boxes(boxes, scores, kept, limits, centred, self._limit)
                results[outputs[0]] = sure if nudge.bound == "sure" else possible

    def listing(self, values: Values) -> Listing:
        shape = values[next(filter(None, self.node.output))].shape or (1,)
        axis = {"TopK": self._axis, "NonZero": -1}.get(self.op, self._attributes.get("axis", 0))
        axis %= len(shape)
        count = int(np.prod(shape[:axis] + shape[axis + 1 :])) if self.op == "TopK" else 1
        return Listing(count, shape[axis], axis)
