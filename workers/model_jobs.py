"""The jobs that only work on a model, for `repair` and `shrink`. They need no GPU."""

from trtq.shared.model.cuts import CUT_FOLDER, CUT_RECORD
from trtq.shared.model.protocol import SURVEY
from trtq.shared.model.specs import Files
from trtq.storage.leases import Ending
from trtq.workers.attempt import Attempt
from trtq.workers.conversions import keep_converted, lay_out_conversion
from trtq.workers.scratch import take_in


def _lay_out_model(attempt: Attempt) -> None:
    assert attempt.spec.model
    attempt.lay_out(attempt.spec.files | attempt.spec.model.files)


def _keep_folder(attempt: Attempt, name: str) -> Files:
    artifacts = attempt.store.artifacts
    return attempt.heartbeat.patiently(lambda: take_in(artifacts, attempt.folder, name))


def survey(attempt: Attempt) -> Ending:
    _lay_out_model(attempt)
    report = attempt.run("survey")
    files = {} if report.error else {"survey": attempt.keep(SURVEY)}
    return Ending(attempt.outcome(report.outcome, files=files), report.error)


def cut(attempt: Attempt) -> Ending:
    _lay_out_model(attempt)
    report, files = attempt.run("cut"), {}
    if not report.error:
        made = _keep_folder(attempt, CUT_FOLDER)
        files = {name.removeprefix(f"{CUT_FOLDER}/"): digest for name, digest in made.items()}
        files["cut"] = attempt.keep(CUT_RECORD)
    return Ending(attempt.outcome(report.outcome, files=files), report.error)


def convert(attempt: Attempt) -> Ending:
    _lay_out_model(attempt)
    if failed := lay_out_conversion(attempt):
        return Ending(attempt.outcome(failed.outcome), failed.error)
    return Ending(attempt.outcome(files=keep_converted(attempt)))
