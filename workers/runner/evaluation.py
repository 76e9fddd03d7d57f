"""Runs a session over the job's data set, and judges it by its metrics. Nothing here is timed."""

from collections.abc import Callable

from trtq.shared.datasets.rows import Fit, Piece, count_rows
from trtq.shared.datasets.totals import ElementTotals, concluded
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import all_shapes
from trtq.shared.formats.batches import read_pack
from trtq.shared.formats.npy import map_npy
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.protocol import REFERENCE_BATCHES
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.verification.expected import Expected
from trtq.workers.runner.dataset import run_pieces
from trtq.workers.runner.scorecard import Scorecard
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
        self._card = Scorecard(
            options, judged, labels, reference is not None, random, classes, work.folder
        )
        self._card.usual = reference.usual if reference else {}
        self.required_outputs = self._card.required_outputs
        """Those for which a requirement replaces the element check."""
        self.shapes_run = [session.shapes]
        """The distinct shapes of the batches."""

    def finish(self, timed: Accuracy, check: ElementCheck) -> Accuracy:
        """Adds the other batches, the metrics and the requirements to the `timed` batch's verdict."""
        work, card, totals = self._work, self._card, ElementTotals(self.required_outputs)
        if work.options.own_metrics and not work.task.allow_code:
            raise JobFailure("bad_input", "this worker runs no code.", "start it with --allow-code")
        session = self._session
        if BATCHES_FILE in work.spec.files:
            fit = Fit(session.inputs, session.shapes, session.profile)
            references = read_pack(work.folder / REFERENCE_BATCHES) if self._reference else None
            for piece, outputs in run_pieces(work, fit, "Running the data set", session.infer):
                if (shapes := all_shapes(piece.feed, session.inputs)) not in self.shapes_run:
                    self.shapes_run.append(shapes)
                reference = Expected.from_arrays(next(references).arrays) if references else None
                card.add(piece, outputs, reference.outputs if reference else None)
                verdict = check(outputs, reference) if work.options.verify else timed
                totals.add(piece.name, verdict.outputs)
        else:
            rows = count_rows(session.inputs, all_shapes(session.feed, session.inputs))
            expected = self._reference.outputs if self._reference else None
            card.add(Piece("", session.feed, rows), self._outputs, expected)
        figures = card.figures()
        requirements = card.judge(figures)
        for figure in (*(["top1"] if work.options.labels else []), *work.options.own_metrics):
            if (why := card.lost.get(figure)) and all(r.metric != figure for r in requirements):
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


def _judged(work: Work, outputs: Outputs) -> Outputs:
    """TensorRT returns a debug tensor as an output, though the model has no such output."""
    declared = work.spec.model.outputs if work.spec.model else ()
    real = {tensor.name for tensor in declared} | set(work.options.mark_outputs)
    return {n: a for n, a in outputs.items() if n in real or n not in work.options.mark_debug}
