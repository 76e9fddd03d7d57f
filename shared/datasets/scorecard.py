"""Gathers every metric of a run, batch by batch, and judges the requirements by them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from trtq.shared.datasets.coverage import LabelKind, Unmeasurable, covered_outputs
from trtq.shared.datasets.rows import Piece
from trtq.shared.formats.arrays import Array, unmasked_value
from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.measurements import RequirementCheck
from trtq.shared.model.requirements import (
    AGREEMENT,
    BUILT_IN,
    CLOSENESS,
    NEED_A_REFERENCE,
    NEED_LABELS,
    Requirement,
)
from trtq.shared.model.tensors import Tensor
from trtq.shared.options.accuracy import AccuracyOptions
from trtq.shared.text import counted
from trtq.shared.verification.expected import usual_for
from trtq.shared.verification.metrics import Agreement, Closeness, TopK, informative, masked_in_both
from trtq.shared.verification.tolerance import Arrays, is_integer, widened


class OwnMetric(Protocol):
    """A user's metric. Either method may raise Unmeasurable."""

    def add(self, rows: int, **arguments: Arrays | Array | None) -> None: ...

    def value(self) -> float: ...


def _outputs_covered(
    options: AccuracyOptions, outputs: Arrays, labels: LabelKind | None, wanted: Requirement
) -> tuple[str, ...]:
    """Raises Unmeasurable if there are none."""
    names = (wanted.output,) if wanted.output else options.metric_outputs
    if missing := [name for name in names if name not in outputs]:
        raise Unmeasurable(f"there is no output '{missing[0]}'")
    tensors = [
        Tensor(name=name, dtype=array.dtype.name, shape=array.shape)
        for name, array in outputs.items()
        if not names or name in names
    ]
    return covered_outputs(wanted.metric, tensors, labels)


class Scorecard:
    def __init__(
        self,
        options: AccuracyOptions,
        outputs: Arrays,
        labels: Array | None,
        reference: bool,
        random: Collection[str] = (),
        classes: Collection[str] = (),
    ) -> None:
        """`outputs` are those of any one batch. `reference` says whether there is one.

        `classes` names the outputs that the model makes as it would make class scores.
        """
        self._requirements, self._labels = options.requirements, labels
        self.samples = 0
        self.covers: dict[str, tuple[str, ...]] = {}
        """The outputs of each figure."""
        self.own: dict[str, OwnMetric] = {}
        """By figure. The caller loads them, since they are code."""
        self.usual: Arrays = {}
        """Rows of the reference's outputs from across the data set."""
        self._lost: dict[str, str] = {}
        self._metric_of: dict[str, str] = {}
        kind = None if labels is None else label_kind(labels)
        steady = {name: array for name, array in outputs.items() if name not in random}
        usual = [Requirement(name, None, ">", 0) for name in (*BUILT_IN, *options.own_metrics)]
        for wanted in (*usual, *self._requirements):
            self._metric_of[wanted.figure] = wanted.metric
            try:
                if wanted.metric in NEED_A_REFERENCE and not reference:
                    raise Unmeasurable("there is no reference")
                # What is random has nothing in common with the reference's draw.
                named = wanted.output or options.metric_outputs
                among = (
                    steady if wanted.metric in (*CLOSENESS, AGREEMENT) and not named else outputs
                )
                if wanted.metric == AGREEMENT and not named and labels is None:
                    scores = {name: array for name, array in among.items() if name in classes}
                    among = scores or (among if wanted in self._requirements else {})
                self.covers[wanted.figure] = _outputs_covered(options, among, kind, wanted)
            except Unmeasurable as why:
                self._lost[wanted.figure] = str(why)
        self._closeness = {name: Closeness() for name in self._outputs_of(CLOSENESS)}
        self._agreement = {name: Agreement() for name in self._outputs_of([AGREEMENT])}
        self._top_k = {name: TopK() for name in self._outputs_of(NEED_LABELS)}

    def _outputs_of(self, metrics: Sequence[str]) -> set[str]:
        figures = [figure for figure in self.covers if self._metric_of[figure] in metrics]
        return {name for figure in figures for name in self.covers[figure]}

    def own_figures(self) -> dict[str, str]:
        """The user's metric behind each figure that has one."""
        return {f: self._metric_of[f] for f in self.covers if self._metric_of[f] not in BUILT_IN}

    @property
    def required_outputs(self) -> set[str]:
        """Those for which a requirement replaces the element check."""
        return {name for each in self._requirements for name in self.covers.get(each.figure, ())}

    def add(self, piece: Piece, outputs: Arrays, reference: Arrays | None) -> None:
        start, self.samples = self.samples, self.samples + piece.rows
        labels = None if self._labels is None else np.array(self._labels[start : self.samples])
        ours = _own_rows(piece, {name: widened(array) for name, array in outputs.items()})
        theirs = reference and _own_rows(piece, {n: widened(a) for n, a in reference.items()})
        for name in {name for names in self.covers.values() for name in names}:
            with self._losing(piece, name):
                _check_sound(ours.get(name), theirs, name)
                self._add_output(piece, name, ours[name], theirs[name] if theirs else None, labels)
        for figure, metric in self.own.items():
            if figure in self._lost:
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
                self._lost[figure] = f"{why}{_where(piece)}"

    def _add_output(
        self, piece: Piece, name: str, ours: Array, theirs: Array | None, labels: Array | None
    ) -> None:
        if name in self._closeness and theirs is not None and ours.size:
            with self._losing(piece, name, CLOSENESS):
                rows = piece.rows if ours.shape[:1] == (piece.rows,) else 1
                sides, usual = np.atleast_1d(ours, theirs), usual_for(theirs, self.usual.get(name))
                found = informative(*sides, _padded(piece, sides[0]), usual)
                self._closeness[name].add(*(array.reshape(rows, -1) for array in found))
        if name in self._agreement and theirs is not None:
            with self._losing(piece, name, [AGREEMENT]):
                self._agreement[name].add(ours, theirs, labels)
        if name in self._top_k and labels is not None:
            with self._losing(piece, name, NEED_LABELS):
                self._top_k[name].add(ours, theirs, labels)

    @contextmanager
    def _losing(self, piece: Piece, output: str, metrics: Sequence[str] = ()) -> Iterator[None]:
        """One batch without a value leaves these figures, or all of that output, without one."""
        try:
            yield
        except Unmeasurable as why:
            for figure, names in self.covers.items():
                if output in names and (not metrics or self._metric_of[figure] in metrics):
                    self._lost.setdefault(figure, f"output '{output}' {why}{_where(piece)}")

    def figures(self) -> dict[str, float]:
        """A figure that covers several outputs is the worst of them."""
        found = {}
        for figure in self.covers:
            try:
                if figure not in self._lost:
                    found[figure] = self._value(figure)
            except Unmeasurable as why:
                self._lost[figure] = str(why)
        return found

    def _value(self, figure: str) -> float:
        if figure in self.own:
            return self.own[figure].value()
        metric = self._metric_of[figure]
        tallies = self._closeness if metric in CLOSENESS else self._top_k
        each = [
            (self._agreement if metric == AGREEMENT else tallies)[name].figures()
            for name in self.covers[figure]
        ]
        if not (values := [figures[metric] for figures in each if metric in figures]):
            raise Unmeasurable("there are no values to compute it on")
        return min(values)

    def why_lost(self, figure: str) -> str | None:
        return self._lost.get(figure)

    def judge(self, figures: Mapping[str, float]) -> tuple[RequirementCheck, ...]:
        return tuple(
            RequirementCheck(
                requirement=str(wanted),
                metric=wanted.figure,
                passed=wanted.figure in figures and wanted.holds(figures[wanted.figure]),
                value=figures.get(wanted.figure),
                problem=self._lost.get(wanted.figure),
                outputs=self.covers.get(wanted.figure, ()),
            )
            for wanted in self._requirements
        )


def label_kind(labels: Array) -> LabelKind:
    return LabelKind(labels.shape[1:], int(labels.max()) if is_integer(labels) else None)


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
