"""Gathers every metric of a run, batch by batch, and judges the requirements by them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from trtq.shared.datasets.coverage import LabelKind, Unmeasurable, covered_outputs
from trtq.shared.datasets.rows import Piece
from trtq.shared.formats.arrays import Array, unmasked_value
from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.measurements import RequirementCheck
from trtq.shared.model.requirements import AGREEMENT, BUILT_IN, NEED_A_REFERENCE, Requirement
from trtq.shared.model.tensors import Tensor
from trtq.shared.options.accuracy import AccuracyOptions
from trtq.shared.text import counted
from trtq.shared.verification.expected import usual_for
from trtq.shared.verification.metrics import Agreement, Closeness, TopK, informative, masked_in_both
from trtq.shared.verification.tolerance import Arrays, is_integer, widened
from trtq.workers.runner.own_metrics import UserMetric


class Scorecard:
    def __init__(
        self,
        options: AccuracyOptions,
        outputs: Arrays,
        labels: Array | None,
        reference: bool,
        random: Collection[str] = (),
        classes: Collection[str] = (),
        folder: Path = Path(),
    ) -> None:
        """`outputs` are those of any one batch. `reference` says whether there is one.

        `classes` names the outputs that the model makes as it would make class scores. `folder`
        holds the files of the user's own metrics.
        """
        self._requirements, self._labels = options.requirements, labels
        self.samples = 0
        self.covers: dict[str, tuple[str, ...]] = {}
        """The outputs of each figure."""
        self.lost: dict[str, str] = {}
        """Why a figure has no value."""
        self.usual: Arrays = {}
        """Rows of the reference's outputs from across the data set."""
        self._own: dict[str, UserMetric] = {}
        self._tallies: dict[str, dict[type, Closeness | Agreement | TopK]] = {}
        label_kind = None if labels is None else LabelKind.of(labels)
        usual = [Requirement(name, None, ">", 0) for name in (*BUILT_IN, *options.own_metrics)]
        for figure, wanted in {each.figure: each for each in (*usual, *self._requirements)}.items():
            metric = wanted.metric
            named = (wanted.output,) if wanted.output else options.metric_outputs
            among = [*named] or [*outputs]
            if metric in (*Closeness.METRICS, AGREEMENT) and not named:
                # What is random has nothing in common with the reference's draw.
                among = [name for name in among if name not in random]
            if metric == AGREEMENT and not named and labels is None:
                scores = [name for name in among if name in classes]
                among = scores or (among if wanted in self._requirements else [])
            try:
                if metric in NEED_A_REFERENCE and not reference:
                    raise Unmeasurable("there is no reference")
                self.covers[figure] = covered_outputs(metric, _tensors(outputs, among), label_kind)
            except Unmeasurable as why:
                self.lost[figure] = str(why)
                continue
            kinds = [kind for kind in (Closeness, Agreement, TopK) if metric in kind.METRICS]
            for name in self.covers[figure]:
                self._tallies.setdefault(name, {}).update({kind: kind() for kind in kinds})
            if metric not in BUILT_IN:
                self._own[figure] = UserMetric(folder / options.own_metrics[metric], metric)

    @property
    def required_outputs(self) -> set[str]:
        """Those for which a requirement replaces the element check."""
        return {name for each in self._requirements for name in self.covers.get(each.figure, ())}

    def add(self, piece: Piece, outputs: Arrays, reference: Arrays | None) -> None:
        start, self.samples = self.samples, self.samples + piece.rows
        labels = None if self._labels is None else np.array(self._labels[start : self.samples])
        ours = _own_rows(piece, {name: widened(array) for name, array in outputs.items()})
        theirs = reference and _own_rows(piece, {n: widened(a) for n, a in reference.items()})
        for name in self._tallies:
            with self._losing(piece, name):
                _check_sound(ours.get(name), theirs, name)
                self._add_output(piece, name, ours[name], theirs[name] if theirs else None, labels)
        for figure, metric in self._own.items():
            if figure in self.lost:
                continue
            try:
                metric.add(
                    piece.rows,
                    outputs={name: ours[name] for name in self.covers[figure]},
                    reference=theirs and {name: theirs[name] for name in self.covers[figure]},
                    labels=labels,
                    inputs=_own_rows(piece, piece.feed),
                )
            except Unmeasurable as why:
                self.lost[figure] = f"{why}{_where(piece)}"

    def _add_output(
        self, piece: Piece, name: str, ours: Array, theirs: Array | None, labels: Array | None
    ) -> None:
        for tally in self._tallies[name].values():
            with self._losing(piece, name, tally.METRICS):
                if not isinstance(tally, Closeness):
                    tally.add(ours, theirs, labels)
                elif theirs is not None and ours.size:
                    rows = piece.rows if ours.shape[:1] == (piece.rows,) else 1
                    usual = usual_for(theirs, self.usual.get(name))
                    found = informative(*np.atleast_1d(ours, theirs), _padded(piece, ours), usual)
                    tally.add(*(array.reshape(rows, -1) for array in found))

    @contextmanager
    def _losing(self, piece: Piece, output: str, metrics: Sequence[str] = ()) -> Iterator[None]:
        """One batch without a value leaves these figures, or all of that output, without one."""
        try:
            yield
        except Unmeasurable as why:
            for figure, names in self.covers.items():
                if output in names and (not metrics or figure.partition("[")[0] in metrics):
                    self.lost.setdefault(figure, f"output '{output}' {why}{_where(piece)}")

    def figures(self) -> dict[str, float]:
        """A figure that covers several outputs is the worst of them."""
        found = {}
        for figure in self.covers:
            try:
                if figure not in self.lost:
                    found[figure] = self._value(figure)
            except Unmeasurable as why:
                self.lost[figure] = str(why)
        return found

    def _value(self, figure: str) -> float:
        if figure in self._own:
            return self._own[figure].value()
        metric = figure.partition("[")[0]
        for name in self.covers[figure] if metric in Closeness.METRICS else ():
            if isinstance(tally := self._tallies[name][Closeness], Closeness) and tally.is_blind:
                raise Unmeasurable(f"output '{name}' has nothing but masks, padding or NaN")
        each = [t.figures() for name in self.covers[figure] for t in self._tallies[name].values()]
        if not (values := [figures[metric] for figures in each if metric in figures]):
            raise Unmeasurable("there are no values to compute it on")
        return min(values)

    def judge(self, figures: Mapping[str, float]) -> tuple[RequirementCheck, ...]:
        return tuple(
            RequirementCheck(
                requirement=str(wanted),
                metric=wanted.figure,
                passed=wanted.figure in figures and wanted.holds(figures[wanted.figure]),
                value=figures.get(wanted.figure),
                problem=self.lost.get(wanted.figure),
                outputs=self.covers.get(wanted.figure, ()),
            )
            for wanted in self._requirements
        )


def _tensors(outputs: Arrays, names: Sequence[str]) -> list[Tensor]:
    """Describes the named outputs, in the model's order."""
    if missing := [name for name in names if name not in outputs]:
        raise Unmeasurable(f"there is no output '{missing[0]}'")
    found = {name: array for name, array in outputs.items() if name in names}
    return [Tensor(name=name, dtype=a.dtype.name, shape=a.shape) for name, a in found.items()]


def _where(piece: Piece) -> str:
    return f", in '{piece.name}'" if piece.name else ""


def _own_rows(piece: Piece, arrays: Arrays) -> Arrays:
    """Without the rows that only filled the batch."""
    filled = (piece.rows + piece.repeated,)
    return {name: a[: piece.rows] if a.shape[:1] == filled else a for name, a in arrays.items()}


def _padded(piece: Piece, output: Array) -> Array:
    """Marks the positions that a mask among the inputs hides, such as `attention_mask`."""
    for name, mask in _own_rows(piece, piece.feed).items():
        unmasked = unmasked_value(name)
        if unmasked is not None and mask.ndim == 2 and mask.shape == output.shape[:2]:
            return np.expand_dims(mask == 1 - unmasked, tuple(range(2, output.ndim)))
    return np.zeros((), bool)


def _check_sound(ours: Array | None, reference: Arrays | None, name: str) -> None:
    """No metric excuses a wrong shape, or NaN and infinities that the reference does not have."""
    if ours is None or (reference is not None and name not in reference):
        raise Unmeasurable("is missing" if ours is None else "is missing from the reference")
    theirs = None if reference is None else reference[name]
    if theirs is not None and ours.shape != theirs.shape:
        raise Unmeasurable(
            f"has shape {format_shape(ours.shape)}, not {format_shape(theirs.shape)}"
        )
    if is_integer(ours):
        return
    if theirs is None:
        odd = ~(ours < np.inf)  # A mask may well put minus infinity in a right output.
    elif (odd := ~(np.isfinite(ours) & np.isfinite(theirs))).any():
        odd &= ~masked_in_both(ours, theirs)
    if count := int(np.count_nonzero(odd)):
        unlike = "" if theirs is None else " on one side only"
        raise Unmeasurable(f"has NaN or infinity in {counted(count, 'value')}{unlike}")
