"""Runs a session over the job's data set, and judges it by its metrics. Nothing here is timed."""

from collections.abc import Callable, Iterator
from itertools import repeat

from trtq.shared.datasets.rows import Fit, Piece, count_rows
from trtq.shared.datasets.scorecard import Scorecard
from trtq.shared.datasets.totals import ElementTotals, concluded
from trtq.shared.formats.arrays import all_shapes
from trtq.shared.formats.batches import read_pack
from trtq.shared.formats.npy import map_npy
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.protocol import REFERENCE_BATCHES
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.verification.expected import Expected
from trtq.workers.runner.dataset import naming, pieces
from trtq.workers.runner.own_metrics import UserMetric
from trtq.workers.runner.session import Outputs, Session
from trtq.workers.runner.work import Work

ElementCheck = Callable[[Outputs, Expected | None], Accuracy]
"""Judges one batch's outputs by the reference's, if there are any."""


class Evaluation:
    def __init__(
        self, work: Work, session: Session, outputs: Outputs, reference: Expected | None
    ) -> None:
        """`outputs` and `reference` are those of the timed batch."""
        self._work, self._session = work, session
        self._outputs, self._reference = outputs, reference
        options = work.options
        labels = map_npy(work.folder / options.labels) if options.labels else None
        judged, random = _judged(work, outputs), reference.random if reference else ()
        classes = work.spec.model.class_outputs if work.spec.model else ()
        self._card = Scorecard(options, judged, labels, reference is not None, random, classes)
        self._card.usual = reference.usual if reference else {}
        self.required_outputs = self._card.required_outputs
        """Those for which a requirement replaces the element check."""

    def finish(self, timed: Accuracy, check: ElementCheck) -> Accuracy:
        """Adds the other batches, the metrics and the requirements to the `timed` batch's verdict."""
        work, card, totals = self._work, self._card, ElementTotals(self.required_outputs)
        card.own = {figure: UserMetric(work, name) for figure, name in card.own_figures().items()}
        if BATCHES_FILE in work.spec.files:
            for piece, outputs, reference in self._runs():
                card.add(piece, outputs, reference.outputs if reference else None)
                verdict = check(outputs, reference) if work.options.verify else timed
                totals.add(piece.name, verdict.outputs)
        else:
            feed, inputs = self._session.feed, self._session.inputs
            rows = count_rows(inputs, all_shapes(feed, inputs))
            expected = self._reference.outputs if self._reference else None
            card.add(Piece("", feed, rows), self._outputs, expected)
        figures = card.figures()
        requirements = card.judge(figures)
        for figure in (*(["top1"] if work.options.labels else []), *work.options.own_metrics):
            if (why := card.why_lost(figure)) and all(r.metric != figure for r in requirements):
                work.note(f"The metric {figure} was not computed: {why}.")
        checks, wrong_batch = totals.over(timed.outputs), totals.first_wrong
        if wrong_batch is None and not all(check.passed for check in requirements):
            wrong_batch = totals.worst
        return concluded(timed, checks, requirements, _judged(work, self._outputs)).model_copy(
            update={
                "metrics": figures,
                "metric_outputs": {figure: card.covers[figure] for figure in figures},
                "samples": card.samples,
                "batches": totals.batches or 1,
                "wrong_batch": None if timed.passed is False else wrong_batch,
                "data_digest": work.spec.data_digest,
            }
        )

    def _runs(self) -> Iterator[tuple[Piece, Outputs, Expected | None]]:
        work, session = self._work, self._session
        fit = Fit(session.inputs, session.shapes, session.profile)
        references: Iterator[Expected | None] = repeat(None)
        if self._reference is not None:
            pack = read_pack(work.folder / REFERENCE_BATCHES)
            references = (Expected.from_arrays(batch.arrays) for batch in pack)
        for piece in pieces(work, fit, "Running the data set"):
            with naming(piece):
                outputs = session.infer(piece.feed)
            yield piece, outputs, next(references)


def _judged(work: Work, outputs: Outputs) -> Outputs:
    """TensorRT returns a debug tensor as an output, though the model has no such output."""
    declared = work.spec.model.outputs if work.spec.model else ()
    real = {tensor.name for tensor in declared} | set(work.options.mark_outputs)
    return {n: a for n, a in outputs.items() if n in real or n not in work.options.mark_debug}
