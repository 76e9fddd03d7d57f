"""Names over a real store. The jobs are replayed, so that there can be two kinds of GPU."""

import re
from pathlib import Path

import pytest
from sqlalchemy import update

from trtq.client import BadInput, NotFound
from trtq.shared.errors import NotAllowed
from trtq.shared.model.access import Caller
from trtq.storage.names import PROTECTED_VERSIONS
from trtq.storage.tables import ArtifactRow


def finish(replay, run):
    while replay.run_next(run.id):
        pass
    return replay.client.run(run.id)


def test_a_name_stands_for_its_engine_wherever_an_id_does(replay, model):
    client = replay.client
    run = client.submit(model, name="prod")
    assert (run.naming.moved, run.naming.version, run.exit_code) == (True, 1, 0)
    assert client.engine("prod").id == client.engine("prod@1").id == run.engine.id
    assert client.show("prod").id == run.jobs[0].id and client.run("prod").id == run.id
    assert client.logs("prod") == client.logs(run.jobs[0].id)
    assert client.repro("prod") == client.repro(run.id)
    assert client.bench("prod").jobs[0].engine_id == run.engine.id
    assert client.comparison("prod", "last").baseline.job_ids == (run.jobs[1].id,)
    client.download("prod", "prod.plan")
    assert Path("prod.plan").read_text() == run.jobs[0].id
    with pytest.raises(NotFound, match="Did you mean 'prod'"):
        client.bench("prdo")


@pytest.mark.parametrize(
    ("plot", "reason"),
    [
        ({"build_fails": True}, "build .* failed"),
        ({"fails": "verification_failed"}, "benchmark .* failed"),
        ({"verified": None}, "did not verify"),
    ],
)
def test_a_run_that_is_not_whole_and_right_leaves_the_name(replay, model, plot, reason):
    good = replay.client.submit(model, name="prod")
    replay.script = lambda spec, version: plot
    bad = replay.client.submit(model, name="prod")
    assert (bad.naming.moved, bad.exit_code) == (False, 1)
    assert re.search(reason, bad.naming.reason)
    assert replay.client.engine("prod").id == good.engine.id
    assert len(replay.client.name_history("prod")) == 1


def test_the_name_moves_with_no_caller_and_only_after_the_benchmark(replay, model):
    run = replay.client.submit(model, name="prod", detach=True)
    replay.run_next(run.id)
    assert replay.client.names() == [] and replay.client.run(run.id).naming.moved is None
    finish(replay, run)
    [move] = replay.client.names()
    assert (move.action, move.user, move.run_id) == ("submit", run.user, run.id)
    assert move.engines[0].verified


def test_a_retry_moves_the_name_unless_a_later_request_has(replay, model):
    client = replay.client
    replay.script = lambda spec, version: {"fails": "crashed"}
    early, late = (client.submit(model, name="prod") for _ in range(2))
    replay.script = lambda spec, version: {}
    assert client.retry(late.id).naming.moved
    overtaken = client.retry(early.id)
    assert (overtaken.status, overtaken.naming.moved, overtaken.exit_code) == (
        "succeeded",
        False,
        1,
    )
    assert client.engine("prod").id == late.engine.id


def test_rollbacks_go_back_one_release_at_a_time_and_skip_what_was_withdrawn(replay, model):
    client = replay.client
    first, second, _ = (client.build(model, name="prod").engine.id for _ in range(3))
    assert client.rollback_name("prod").engines[0].id == second
    assert client.build(model, name="prod").naming.version == 4
    assert [client.rollback_name("prod").version for _ in range(2)] == [2, 1]
    assert client.engine("prod").id == first
    with pytest.raises(BadInput, match="no earlier version"):
        client.rollback_name("prod")
    assert client.rollback_name("prod", to=4).version == 4
    client.remove_name("prod")
    with pytest.raises(NotFound, match="was removed"):
        client.engine("prod")
    assert client.names() == [] and client.rollback_name("prod").version == 4
    versions = [move.version for move in client.name_history("prod")]
    assert versions == [4, None, 4, 1, 2, 4, 2, 3, 2, 1]


def test_a_name_is_set_from_another_but_never_to_a_wrong_engine(replay, model):
    client = replay.client
    good = client.submit(model, name="staging")
    assert client.set_name("prod", "staging").engines == client.name_history("staging")[0].engines
    assert client.set_name("prod", good.engine.id).version == 1
    replay.script = lambda spec, version: {"fails": "verification_failed"}
    wrong = client.submit(model)
    for id in (wrong.id, wrong.engine.id, wrong.jobs[0].id):
        with pytest.raises(BadInput, match=r"benchmark .* failed"):
            client.set_name("prod", id)


def test_after_each_gpu_a_name_is_refitted_whole_or_not_at_all(replay, model, cases):
    client = replay.client
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    client.submit(model, name="prod", each=["gpu"], refittable=True)
    built = {gpu: client.engine(f"prod:{gpu}").id for gpu in ("H200", "l4")}
    with pytest.raises(BadInput, match="prod:NVIDIA L4"):
        client.download("prod", "prod.plan")
    measured = {job.gpu: job.engine_id for job in client.bench("prod").jobs}
    assert measured == {"NVIDIA H200": built["H200"], "NVIDIA L4": built["l4"]}

    retrained = cases / "convnet_retrained.onnx"
    replay.script = lambda spec, version: {
        "fails": "refit_failed" * (spec.engine_id == built["l4"])
    }
    half = client.refit("prod", retrained, name="prod")
    assert [job.status for job in half.jobs] == ["succeeded", "failed"] and not half.naming.moved
    replay.script = lambda spec, version: {}
    assert client.retry(half.id).naming.version == 2
    assert {gpu: client.engine(f"prod:{gpu}").parent_id for gpu in built} == built
    assert client.refit("prod:L4", retrained, name="prod").naming.lost_gpus == ("NVIDIA H200",)


def test_gc_keeps_a_names_latest_engines_and_their_model(replay, model):
    client = replay.client
    store = client.context.store
    engines = [client.build(model, name="prod").engine for _ in range(PROTECTED_VERSIONS + 1)]
    for _ in range(PROTECTED_VERSIONS):
        client.set_name("prod", engines[-1].id)

    def kept():
        with store.database.write() as session:
            session.exec(update(ArtifactRow).values(used_at=0))
        client.gc(max_size=0)
        return [store.artifacts.blobs.size(engine.sha256) is not None for engine in engines]

    assert kept() == [False] + [True] * PROTECTED_VERSIONS
    assert all(map(store.artifacts.fetch, client.engine("prod").spec.model.files.values()))
    with pytest.raises(NotFound, match="no longer in the artifact store"):
        client.rollback_name("prod", to=1)
    client.remove_name("prod")
    assert not any(kept())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "beef"}, "reads as an id"),
        ({"name": "last"}, "reads as an id"),
        ({"name": ""}, "cannot name"),
        ({"name": "../prod"}, "cannot name"),
        ({"name": "prod@2"}, "cannot name"),
        ({"name": "prod", "verify": False}, "only to a verified engine"),
        ({"name": "prod", "strip_weights": True}, "only to a verified engine"),
        ({"name": "prod", "each": ["toolchain"]}, "each toolchain"),
        ({"name": "prod", "runtime": "onnxruntime"}, "no engine to name"),
    ],
)
def test_a_name_that_could_never_move_is_refused_before_any_work(replay, model, options, words):
    with pytest.raises(BadInput, match=words):
        replay.client.submit(model, **options)
    assert replay.client.jobs() == []


def test_only_an_admin_may_move_a_name_of_somebody_else(replay, model):
    client = replay.client
    admin, mine = client.context.caller, client.build(model, name="prod")
    client.context.caller = Caller(name="ci", role="submit")
    for move in (
        lambda: client.build(model, name="prod"),
        lambda: client.set_name("prod", mine.id),
        lambda: client.rollback_name("prod", to=1),
        lambda: client.remove_name("prod"),
    ):
        with pytest.raises(NotAllowed):
            move()
    client.build(model, name="nightly")
    client.context.caller = admin
    client.remove_name("nightly")
    assert [move.user for move in client.name_history("nightly")] == [admin.name, "ci"]


def test_a_name_that_an_admin_has_moved_is_theirs_until_they_give_it_back(replay, model):
    client, ci = replay.client, Caller(name="ci", role="submit")
    admin, client.context.caller = client.context.caller, ci
    first, _ = (client.build(model, name="prod") for _ in range(2))
    client.context.caller = admin
    client.rollback_name("prod")
    client.add_token("ci", role="submit")
    client.context.caller = ci
    for move in (
        lambda: client.rollback_name("prod", to=2),
        lambda: client.remove_name("prod"),
        lambda: client.set_name("prod", "prod@2"),
        lambda: client.set_name("prod", "prod", give_to="ci"),
        lambda: client.build(model, name="prod"),
    ):
        with pytest.raises(NotAllowed):
            move()
    client.context.caller = admin
    given = client.set_name("prod", "prod", give_to="ci")
    assert (given.user, given.owner, given.engines[0].id) == (admin.name, "ci", first.engine.id)
    client.context.caller = ci
    assert client.build(model, name="prod").naming.moved


def test_a_run_does_not_take_a_name_that_another_moved_while_it_waited(replay, model):
    client = replay.client
    admins = client.build(model, name="prod", detach=True)
    client.context.caller = Caller(name="ci", role="submit")
    later = client.build(model, name="prod", detach=True)
    assert [finish(replay, run).naming.moved for run in (admins, later)] == [True, False]


def test_an_engine_that_is_found_wrong_later_is_no_longer_handed_on(replay, model):
    client = replay.client
    bad, _ = (client.submit(model, name="prod") for _ in range(2))
    replay.script = lambda spec, version: {"verified": False}
    check = client.bench("prod@1").jobs[0]
    [engine] = client.name_history("prod")[-1].engines
    assert (engine.verified, engine.found_wrong_by) == (False, check.id)
    assert (bad.exit_code, client.run(bad.id).exit_code) == (0, 1)
    for hand_on in (
        lambda: client.rollback_name("prod"),
        lambda: client.set_name("other", bad.id),
        lambda: client.download(bad.id, "bad.plan"),
    ):
        with pytest.raises(BadInput, match=f"job {check.id[:8]}"):
            hand_on()
    client.bench("prod@1", save_engine="bad.plan")
    assert not Path("bad.plan").exists() and "wrong outputs" in replay.messages[-1]
    client.download(bad.id, "bad.plan", part="wrong-engine")
    assert Path("bad.plan").read_text() == bad.jobs[0].id


def test_a_name_that_is_also_a_file_or_a_baseline_is_not_guessed_at(replay, model):
    client = replay.client
    client.submit(model, name="prod")
    client.set_baseline("prod", "prod")
    with pytest.raises(BadInput, match="both a baseline and an engine's name"):
        client.comparison("prod", "last")
    assert client.comparison("@prod", "prod@1").verdict
    Path("prod").write_text("plan")
    with pytest.raises(BadInput, match="both a file and an engine's name"):
        client.bench("prod")
