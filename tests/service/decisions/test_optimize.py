"""How optimize chooses. The rounds are replayed from recordings, each rewrite as a factor."""

from math import prod
from pathlib import Path

import numpy as np
import pytest

from trtq.cli.commands.deciding import render_stored
from trtq.client import BadInput
from trtq.shared.model.measurements import OutputCheck
from trtq.shared.model.results import Outcome
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Spec
from trtq.storage.leases import Ending

KNOBS = {"builder": {"build_knobs": ["-peep=[on|off]", "-limit=int"]}}


@pytest.fixture
def optimize(replay, model):
    """`factors` are by rewrite, precision or builder setting. The rewrites among them match."""
    replayed = replay.ending

    def run(factors, errors=(), more=lambda spec: {}, **options):
        def names(spec):
            own = spec.options
            return [*spec.rewrites, spec.precision, own.optimization_level, own.build_route]

        def ending(claim, worker):
            spec = Spec.model_validate(claim.spec)
            if spec.kind == "convert":
                return Ending(
                    Outcome(snapshots={"conversion": {"passes": dict.fromkeys(factors, ())}})
                )
            ended = replayed(claim, worker)
            changes, engine = {}, ended.new_engine
            if engine and engine.toolchain.family == "11":
                engine = engine.model_copy(update={"snapshots": KNOBS})
            if accuracy := ended.outcome.accuracy:
                error = 1e-3 * prod(dict(errors).get(name, 1) for name in names(spec))
                check = OutputCheck(name="y", passed=accuracy.passed, relative_error=error)
                changes = {"accuracy": accuracy.model_copy(update={"outputs": (check,)})}
            return Ending(ended.outcome.model_copy(update=changes), ended.error, new_engine=engine)

        replay.ending = ending
        replay.script = lambda spec, _: (
            {"factor": prod(factors.get(n, 1) for n in names(spec))} | more(spec)
        )
        return replay.client.optimize(model, **options)

    return run


def kept(result):
    return [each.name for each in (*result.rewrites, *result.settings) if each.kept]


def test_the_rewrites_that_gain_are_combined_confirmed_and_named(optimize, replay, capsys):
    factors = {"fold": 1, "attention": 0.8, "attention_operator": 0.9, "space_to_depth": 1.2}
    result = optimize(factors | {"select_early": 0.9, "fp16": 0.5, "bf16": 0.5}, name="prod")
    assert (result.exit_code, result.headline) == (0, "faster")
    assert kept(result) == ["fold", "attention", "select_early", "fp16"]
    assert result.interval[0] < 1 / 0.72 < result.interval[1]
    changes = {each.name: each.change for each in result.rewrites}
    assert changes == pytest.approx(
        {n: f - 1 for n, f in factors.items()} | {"select_early": -0.1}, abs=0.03
    )
    client = replay.client
    assert client.engine("prod").id == client.engine(result.id).id == result.engine_id
    assert client.show(result.job_id).cell == "optimized" and result.naming.version == 1
    client.download(result.id, "best.toml", part="config")
    assert (
        'precision = "fp16"' in (config := Path("best.toml").read_text())
        and '"select_early"' in config
    )
    render_stored(result.to_json())
    assert "--precision fp16 --rewrite fold" in capsys.readouterr().out


@pytest.mark.slow
def test_on_a_model_that_no_rewrite_helps_ten_searches_of_ten_claim_no_gain(optimize):
    for _ in range(10):
        result = optimize({"fold": 1, "attention": 1, "tanh_gelu": 1}, precision="fp16")
        assert (result.outcome, result.speedup, kept(result), result.exit_code) == (
            "plain",
            1,
            [],
            0,
        )


def test_a_lucky_build_is_not_confirmed(optimize, replay):
    replay.luck = lambda engine: (
        0.8 if replay.client.show(engine.job_id).cell.endswith("attention") else 1
    )
    result = optimize({"attention": 1}, precision="fp16")
    assert (result.outcome, kept(result)) == ("plain", []) and "did not confirm" in result.reason
    assert not replay.client.engine(result.id).spec.rewrites


def test_a_rewrite_that_is_wrong_or_does_not_build_cannot_win(optimize):
    def faults(spec):
        wrong = {"fails": "verification_failed"} if "attention" in spec.rewrites else {}
        return wrong | {"build_fails": "patch_matmul" in spec.rewrites}

    factors = {"attention": 0.1, "patch_matmul": 0.1, "select_early": 0.9}
    result = optimize(factors, more=faults, precision="fp16")
    assert kept(result) == ["select_early"] and result.exit_code == 0
    assert "its build failed" in result.rewrites[1].problem


@pytest.mark.parametrize(
    ("growth", "exact", "keeps"), [(1.4, False, True), (1.6, False, False), (1, True, False)]
)
def test_an_inexact_rewrite_is_kept_only_if_it_adds_little_error(optimize, growth, exact, keeps):
    result = optimize(
        {"tanh_gelu": 0.8}, errors={"tanh_gelu": growth}, precision="fp16", exact=exact
    )
    assert kept(result) == ["tanh_gelu"] * keeps
    assert any("is not exact" in note for note in result.notes) == keeps


def test_an_end_of_the_range_that_got_slower_is_reported(optimize):
    def small_batches_lose(spec):
        return {"factor": 1.3} if spec.rewrites and spec.plan.shapes["image"][0] == 1 else {}

    result = optimize(
        {"attention": 0.8}, more=small_batches_lose, precision="fp16", dim="batch=1:8:32"
    )
    assert [(end.end, end.slower) for end in result.ends] == [("min", True), ("max", False)]
    assert "At image:1x3x32x32 it takes" in result.reason


@pytest.mark.slow
def test_the_config_has_the_range_that_the_batches_of_a_data_set_gave(optimize, replay, model):
    Path("data").mkdir()
    for name, rows in enumerate([4, 3]):
        np.savez(f"data/{name}.npz", image=np.ones((rows, 3, 32, 32), "f"))
    client = replay.client
    result = optimize({"attention": 0.8}, precision="fp16", inputs="data")
    again = client.build(model, **result.options)
    assert client.engine(again.id).spec.profile == client.engine(result.id).spec.profile


def test_each_gpu_gets_its_own_answer(optimize, replay):
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    plain = replay.benchmark
    replay.benchmark = lambda spec, plot, worker: plain(
        spec, plot if worker.name == "gpu0" else {}, worker
    )
    result = optimize({"attention": 0.8}, precision="fp16", each="gpu", name="prod")
    assert [each.outcome for each in result.each] == ["faster", "plain"]
    assert {engine.gpu for engine in replay.client.names()[0].engines} == {
        "NVIDIA H200",
        "NVIDIA L4",
    }


def test_builder_options_are_tried_only_on_tensorrt_10_and_11(optimize, replay):
    factors = {5: 0.9, "-peep=on": 1.1}
    assert not optimize(factors, precision="fp16").settings
    eleven = [Toolchain(flavour="tensorrt", version="11.1.0")]
    replay.workers = [replay.workers[0].model_copy(update={"toolchains": eleven})]
    result = optimize(factors, precision="fp16")
    assert [each.name for each in result.settings] == [
        "optimization-level=5",
        "route -peep=on",
        "route -peep=off",
    ]
    assert result.options["optimization_level"] == 5 and "build_route" not in result.options


def test_eight_bits_need_a_requirement_and_it_is_said_when_they_lose(optimize):
    Path("data").mkdir()
    np.savez("data/0.npz", image=np.ones((1, 3, 32, 32), "f"))
    with pytest.raises(BadInput, match="what must hold"):
        optimize({}, calibration_data="data")
    factors = {"fp16": 0.5, "int8": 0.8, "fp8": 1}
    result = optimize(factors, calibration_data="data", require="cosine>=0.99")
    assert kept(result) == ["fp16"]
    assert any(
        note.startswith("Eight bits do not pay here: int8 takes 1.6") for note in result.notes
    )


def test_the_budget_is_kept_and_what_it_left_out_is_named(optimize, replay):
    names = ["fold", "attention", "space_to_depth", "patch_matmul", "select_early"]
    result = optimize(dict.fromkeys(names, 1), max_builds=6)
    assert replay.builds <= 6 and "'space_to_depth'" in result.notes[-1]


@pytest.mark.parametrize(("plot", "code"), [({"build_fails": True}, 1), ({"verified": None}, 4)])
def test_with_no_verified_engine_nothing_is_returned_or_named(optimize, replay, plot, code):
    result = optimize({"attention": 0.5}, more=lambda spec: plot, name="prod")
    assert (result.exit_code, result.engine_id, replay.client.names()) == (code, None, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"verify": False}, "verified can win"),
        ({"rewrite": "exact"}, "no search"),
        ({"max_builds": 1}, "cannot be 1"),
        ({"rounds": 2}, "at least 3 rounds"),
    ],
)
def test_what_cannot_be_searched_is_refused(optimize, options, message):
    with pytest.raises(BadInput, match=message):
        optimize({}, **options)


def test_its_id_is_compared_as_the_engine_that_it_chose(optimize, replay):
    result = optimize({"attention": 0.5}, precision="fp16")
    chosen = replay.client.compare(f"{result.id}:plain", result.id)
    assert chosen.verdict == "faster" and chosen.candidate.label.endswith("(optimized)")
