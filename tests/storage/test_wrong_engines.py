import numpy as np
from sqlalchemy import text

from support.fleet_stores import RTX, add_run, new_job, offer
from trtq.shared.datasets.totals import concluded, excused
from trtq.shared.model.measurements import RequirementCheck
from trtq.shared.model.results import Engine, Error, Outcome
from trtq.shared.model.specs import Spec
from trtq.shared.options import Options
from trtq.shared.verification.accuracy import compare_outputs
from trtq.shared.verification.launches import LaunchTally
from trtq.storage import schema
from trtq.storage.leases import Ending
from trtq.storage.matrix import Matrix
from trtq.storage.queue import new_id

RIGHT = np.random.default_rng(0).normal(size=1000).astype("f")
CLOSE, ROUGH = RIGHT * 1.0001, RIGHT * 1.05
ONE_OFF, WITH_NAN = (np.append(RIGHT[:-1], last).astype("f") for last in (9, np.nan))
STRICT, LOOSE = {"rtol": 1e-9}, {"rtol": 0.1}
WISH, NEED = ({"require": [f"cosine>={limit}"]} for limit in (0.99999, 0.9))


def judged(launches, asked):
    """As a benchmark with these options finds them. Its requirements fail."""
    options = Options.model_validate(asked)

    def against(reference):
        return lambda found: compare_outputs(
            found, {"y": reference}, "fp32", options.rtol, options.atol
        )

    tally = LaunchTally({"y": launches[0]}, against(RIGHT), against(launches[0]))
    for launch in launches[1:]:
        tally.add({"y": launch})
    failed = [
        RequirementCheck(requirement=each, metric="cosine", passed=False, outputs=["y"])
        for each in options.require
    ]
    timed = tally.accuracy()
    return concluded(timed, excused(timed.outputs, ["y"] if failed else []), failed, ["y"])


def new_engine(store, own):
    add_run(store, new_job())
    claim = store.leases.claim(offer())
    made = {"toolchain": RTX, "gpu": None, "job_id": claim.job_id, "route": "{}", "files": {}}
    spec = Spec(kind="build", requested=own)
    engine = Engine(id=new_id(), bytes=1, sha256="0" * 64, spec=spec, snapshots={}, **made)
    store.leases.finish(claim, Ending(Outcome(), new_engine=engine), [])
    return engine.id


def fail_a_check(store, engine_id, asked, launches, kind="benchmark"):
    accuracy = judged(launches, asked)
    assert accuracy.passed is False
    add_run(store, job := new_job(kind, engine_id=engine_id, requested=asked))
    ending = Ending(Outcome(accuracy=accuracy), Error(kind="verification_failed", message="no."))
    store.leases.finish(store.leases.claim(offer()), ending, [])
    return job.id


CASES = {
    "beyond the default": ({}, {}, [ONE_OFF], True),
    "beyond only its own strict tolerance": (STRICT, STRICT, [CLOSE], False),
    "beyond only its own wish": (WISH, WISH, [CLOSE], False),
    "beyond its own loose tolerance": (LOOSE, LOOSE, [ONE_OFF], True),
    "beyond another's strict tolerance": ({}, STRICT, [CLOSE], False),
    "beyond another's strict element check": ({}, {"rtol": 0, "atol": 0}, [CLOSE], False),
    "far off, as a near tie may be under a strict tolerance": ({}, STRICT, [ROUGH], False),
    "shorter, as a near tie may be under a strict tolerance": ({}, STRICT, [RIGHT[1:]], False),
    "beyond a looser tolerance": ({}, LOOSE, [ONE_OFF], True),
    "within its own loose tolerance": (LOOSE, {}, [ROUGH], False),
    "NaN": (LOOSE, STRICT, [WITH_NAN], True),
    "shape": (NEED, {}, [RIGHT[1:]], True),
    "another's wish": ({}, WISH, [CLOSE], False),
    "another's wish, and beyond the default": ({}, WISH, [ONE_OFF], True),
    "its own requirement": (NEED, NEED, [ROUGH], True),
    "its own requirement, beside another": (NEED, NEED | LOOSE, [ONE_OFF], True),
    "values that its own requirement excuses": (NEED, {}, [ROUGH], False),
    "launches that disagree": (NEED, {}, [RIGHT, ONE_OFF], True),
    "launches that differ within its tolerance": ({}, STRICT, [RIGHT, CLOSE], False),
}


def test_only_a_check_that_breaks_an_engines_own_limits_and_the_default_marks_it(store):
    expected, engines, displacing = {}, {}, {}
    for case, (own, asked, launches, is_wrong) in CASES.items():
        engines[case] = new_engine(store, own)
        job_id = fail_a_check(store, engines[case], asked, launches)
        expected[case] = job_id if is_wrong else None
        displacing[job_id] = is_wrong or own == asked

    def marks():
        return {case: store.records.engine(id).found_wrong_by for case, id in engines.items()}

    def entered():
        """Whether each check displaces the last good figure in the matrix."""
        return {job: bool(Matrix(store.database).entered([job])) for job in displacing}

    assert (marks(), entered()) == (expected, displacing)
    # An upgrade finds the same in the checks that a release has stored.
    with store.database.write() as session:
        session.connection().execute(text("DELETE FROM wrong_engines"))
        session.connection().execute(text("UPDATE jobs SET entry = 'm' WHERE kind = 'benchmark'"))
        session.connection().execute(text("UPDATE alembic_version SET version_num = '0012'"))
    schema.upgrade(store.database)
    assert (marks(), entered()) == (expected, displacing)


def test_the_first_check_stays_on_record_and_a_failed_refit_is_none(store):
    engine_id, kinds = new_engine(store, {}), ("refit", "benchmark", "benchmark")
    jobs = [fail_a_check(store, engine_id, {}, [WITH_NAN], kind) for kind in kinds]
    assert {store.records.job(job_id).found_wrong_by for job_id in jobs} == {jobs[1]}
