"""Checks a session's outputs against the reference, on many launches."""

import time
from dataclasses import replace

from trtq.shared.datasets.totals import excused
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import read_arrays, write_arrays
from trtq.shared.formats.batches import read_pack
from trtq.shared.model.measurements import Accuracy, Cause, OutputCheck
from trtq.shared.model.other_shapes import ends_to_verify
from trtq.shared.model.protocol import REFERENCE, REFERENCE_BATCHES, REFERENCE_ROWS, RESULT_FILES
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.options.running import DEFAULT_LAUNCHES
from trtq.shared.verification.accuracy import (
    compare_outputs,
    notes_on,
    summarize,
    unless_empty,
    without_reference,
)
from trtq.shared.verification.expected import Expected, usual_rows
from trtq.shared.verification.launches import LaunchTally
from trtq.shared.verification.tolerance import Arrays
from trtq.workers.runner.evaluation import Evaluation
from trtq.workers.runner.grid import Grid
from trtq.workers.runner.inputs import generated_inputs
from trtq.workers.runner.more_rows import stacked
from trtq.workers.runner.session import Outputs, Session
from trtq.workers.runner.shape_range import note_gaps, verify_ends, with_shapes
from trtq.workers.runner.work import Work

_FEWEST_LAUNCHES = 2
_SECONDS = 0.4
_SECONDS_IF_VARYING = 1.5
"""An engine that does not repeat itself bit for bit is worth a longer look."""


class Verification:
    """Checks the batch that is to be timed, and fails the job if it is wrong."""

    def __init__(self, work: Work, session: Session) -> None:
        self._work, self._session, self._options = work, session, work.options
        # Before the wait for the reference, so that kernels are compiled while that is computed.
        self.grid = Grid(work, session)
        with work.phase("Verifying"):
            self._first, *others = session.launch()
            write_arrays(work.folder / RESULT_FILES["outputs"], self._first)
            work.found["output_shapes"] = {name: a.shape for name, a in self._first.items()}
            work.found["generated_inputs"] = generated_inputs(work.options, session.inputs)
            self._clearance = work.channel.gate()
            self._expected = expected = self._read_reference()
            self._free = {*expected.ties.choices, *expected.random} if expected else set()
            """The outputs that a near tie or a random operator may change from launch to launch."""
            self._first_checks: dict[str, OutputCheck] = {}
            self._evaluation = Evaluation(work, session, self._first, expected)
            self._unsteady = 0
            self._tally = LaunchTally(self._first, self._check_launch, self._like_first)
            self._launched_before = self._launch_more(others, done=1)
            self.grid.verify(self._check, has_reference=expected is not None)
        if self._tally.wrong or self.grid.wrong:
            self.finish()  # The metrics tell how wrong it is.

    def check_again(self) -> None:
        """After the timing: what its last launches left, and then as many launches as before."""
        if self._options.verify:
            with self._work.phase("Verifying"):
                launched = self._launch_more(self._session.timed_outputs(), done=0)
                # Other jobs slowed the first launches down, so fewer of them fitted in their time.
                owed = launched - self._launched_before if self._work.turn.had_neighbours else 0
                for _ in range(owed):
                    self._launch()

    @property
    def may_take_long(self) -> bool:
        """Whether `finish` has more to run: a data set, other shapes, or the user's own metrics."""
        spec = self._work.spec
        return bool(BATCHES_FILE in spec.files or ends_to_verify(spec) or self._options.metric)

    def finish(self) -> None:
        """Runs other shapes and the data set, after the timing so as not to disturb it."""
        work = self._work
        with work.phase("Verifying"):
            if self._tally.outputs is not self._first:
                write_arrays(work.folder / RESULT_FILES["outputs"], self._tally.outputs)
            timed = self._with_more_rows(self._tally.accuracy())
            # By default, a requirement replaces the check of an output's values at every shape.
            required = () if self._options.verify_range else self._evaluation.required_outputs
            ends = verify_ends(work, self._session, self._check) if self._expected else []
            timed = with_shapes(with_shapes(timed, ends, required), self.grid.findings)
            accuracy = self._evaluation.finish(timed, self._check)
            note_gaps(work, accuracy, self._evaluation.shapes_run)
            if not any(array.size for array in self._first.values()):
                accuracy = unless_empty(accuracy)
            work.found["accuracy"] = accuracy
            for note in notes_on(accuracy, self._unsteady):
                work.note(note)
            if accuracy.passed is False:
                message = f"verification failed: {accuracy.reason}."
                raise JobFailure("verification_failed", message, self._next_step(accuracy))

    def _with_more_rows(self, timed: Accuracy) -> Accuracy:
        if not (timed.passed and (path := self._work.folder / REFERENCE_ROWS).exists()):
            return timed
        theirs = {name: rows for name, rows in read_arrays(path).items() if name in self._first}
        ours = stacked(self._work.spec, self._first, theirs, self._session.infer)
        worse = {c.name: c for c in self._check(ours, Expected(theirs)).outputs if not c.passed}
        return summarize(timed, [worse.get(check.name, check) for check in timed.outputs])

    def _next_step(self, accuracy: Accuracy) -> str:
        spec = self._work.spec
        search = "trtq locate ID finds the first wrong tensor"
        if spec.converts_to and spec.kind != "refit":
            search = "trtq repair ID finds the nodes to keep in FP32"
        elif accuracy.failed_only_requirements:
            search = "no output is wrong, so check the limit, the data and any labels"
        own_values = self._options.inputs or self._options.raw_inputs
        return search if own_values else f"{search}; --inputs gives realistic values"

    def _read_reference(self) -> Expected | None:
        if not self._clearance.reference:
            return None
        expected = Expected.from_arrays(read_arrays(self._work.folder / REFERENCE))
        if expected.ties.choices or expected.random:
            # Comparisons need it, to judge another run's outputs as this one's are judged.
            tied = expected.without(expected.outputs.keys() - expected.ties.choices.keys())
            write_arrays(self._work.folder / RESULT_FILES["ties"], tied.to_arrays())
        if (pack := self._work.folder / REFERENCE_BATCHES).exists():
            batches = (batch.arrays for batch in read_pack(pack))
            return replace(expected, usual=usual_rows(expected.outputs, batches))
        return expected

    def _launch_more(self, launched: list[Outputs], done: int) -> int:
        """Returns how many launches that makes."""
        if not self._options.verify:
            return done
        tally, wanted, started = self._tally, self._options.verify_launches, time.monotonic()
        random = self._expected and self._expected.random
        for outputs in launched:
            tally.add(outputs)
        for number in range(done, wanted or DEFAULT_LAUNCHES):
            seconds = _SECONDS_IF_VARYING if tally.differed and not random else _SECONDS
            if not wanted and number >= _FEWEST_LAUNCHES and time.monotonic() - started > seconds:
                return number
            self._launch()
        return wanted or DEFAULT_LAUNCHES

    def _launch(self) -> None:
        for outputs in self._session.launch():
            self._tally.add(outputs)

    def _check_launch(self, outputs: Arrays) -> Accuracy:
        """What the reference's elements do not judge must at least agree with the first launch."""
        accuracy, expected = self._check(outputs, self._expected), self._expected
        if expected is None:
            # With no model to read, a difference may come from a random operator or a near tie.
            if outputs is not self._first:
                self._unsteady += self._like_first(outputs).passed is False
            return accuracy
        if not (required := self._evaluation.required_outputs):
            return accuracy
        checks = {check.name: check for check in excused(accuracy.outputs, required)}
        for check in self._like_first({name: outputs[name] for name in required}).outputs:
            if check.passed is False:
                problem = f"{check.problem}, against the first launch"
                checks[check.name] = check.model_copy(update={"problem": problem})
        # A near tie may fall either way on each launch, so these are held to the first's verdict.
        for check in accuracy.outputs:
            first = self._first_checks.setdefault(check.name, check)
            worse = first.passed is not False or check.mismatched > 2 * first.mismatched
            if check.name in required & self._free and check.passed is False and worse:
                checks[check.name] = check
        return summarize(accuracy, tuple(checks.values()))

    def _like_first(self, outputs: Arrays) -> Accuracy:
        """Compares the outputs that may not vary with those of the first launch."""
        steady = {name: array for name, array in outputs.items() if name not in self._free}
        options, first = self._options, {name: self._first[name] for name in steady}
        return compare_outputs(steady, first, self._work.spec.tolerated, options.rtol, options.atol)

    def _check(self, outputs: Arrays, expected: Expected | None) -> Accuracy:
        options, precision, clearance = self._options, self._work.spec.tolerated, self._clearance
        if not options.verify:
            reason = "--no-verify was given"
            return Accuracy(passed=None, cause=Cause.NOT_ASKED, reason=reason, precision=precision)
        if expected is None:
            assert clearance.cause and clearance.reason
            return without_reference(outputs, precision, clearance.cause, clearance.reason)
        usual = self._expected.usual if self._expected else {}
        expected = replace(expected.without(options.unmark_outputs), usual=usual)
        debug_only = set(options.mark_debug) - expected.outputs.keys()
        outputs = {name: array for name, array in outputs.items() if name not in debug_only}
        accuracy = compare_outputs(outputs, expected, precision, options.rtol, options.atol)
        return accuracy.model_copy(update={"reference": clearance.reference})
