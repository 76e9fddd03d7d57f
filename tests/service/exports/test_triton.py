import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.triton import config_parser, loaded_by_triton
from trtq.client import BadInput
from trtq.service.exports.triton_repository import write_repository
from trtq.shared.errors import CorruptArtifact

CONFIG = Path("repo/prod/config.pbtxt")


def listing(folder="repo"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


@pytest.mark.network
def test_a_real_engine_becomes_a_repository_that_tritons_protobuf_reads(trtq, cases, tmp_path):
    profiles = ["--profile", "batch=1:4:8", "--profile", "batch=9:16:32"]
    built = trtq("build", cases / "convnet.onnx", "--name", "prod", *profiles)
    assert "moved here, as prod@1" in built.stdout
    shown = trtq("download", "prod", "--triton", "repo").stdout
    assert "was not verified" in shown and "will not load in Triton's stock" in shown
    config = config_parser(tmp_path / "tritonclient")(CONFIG.read_text())
    assert (config.name, config.platform, config.max_batch_size) == ("prod", "tensorrt_plan", 32)
    assert [(each.name, list(each.dims)) for each in (*config.input, *config.output)] == [
        ("image", [3, 32, 32]),
        ("logits", [10]),
    ]
    [plan] = json.loads(Path("repo/prod/1/manifest.json").read_text())["plans"]
    assert hashlib.sha256(Path("repo/prod/1/model.plan").read_bytes()).hexdigest() == plan["sha256"]
    assert plan["tensorrt_version"].count(".") == 3 and plan["verified"] is None


@pytest.mark.slow
@pytest.mark.network
def test_a_real_triton_accepts_the_repositories_of_real_engines(client, cases, tmp_path):
    models = {
        "convnet": {"dim": "batch=1:4:8", "precision": "fp16"},
        "linear": {},
        "odd_names": {"dim": "n=1:2:4"},
        "shape_input": {"shapes": "target:4x6"},
    }
    configs = {}
    for name, options in models.items():
        run = client.build(cases / f"{name}.onnx", **options)
        configs[name] = client.download_triton(run.id, "repo").model.config
    assert [config.max_batch_size for config in configs.values()] == [8, 0, 4, 0]
    assert [each.is_shape_tensor for each in configs["shape_input"].inputs] == [False, True]
    client.download_triton(run.id, "repo")
    loaded, log = loaded_by_triton(tmp_path / "triton", tmp_path / "repo")
    assert loaded == dict.fromkeys(models, "1") | {"shape_input": "2"}, log


@pytest.fixture
def replayed(replay):
    """Its engines describe themselves as TensorRT's parser would."""
    plain = replay.new_engine

    def described(claim, spec, worker, outcome):
        def parsed(tensors):
            return [
                {"name": t.name, "dtype": t.dtype, "formats": ["LINEAR"]}
                | {"shape": [size if isinstance(size, int) else -1 for size in t.shape]}
                for t in tensors
            ]

        ends = ("min", "opt", "max")
        profiles = [
            {name: dict(zip(ends, bounds, strict=True)) for name, bounds in profile.items()}
            for profile in spec.plan.profiles
        ]
        network = {"inputs": parsed(spec.model.inputs), "outputs": parsed(spec.model.outputs)}
        more = {
            "snapshots": {"network": network, "builder": {"profiles": profiles}},
            "compute_capability": "8.9" if "L4" in worker.gpu.name else "9.0",
        }
        ending = plain(claim, spec, worker, outcome)
        return replace(ending, new_engine=ending.new_engine.model_copy(update=more))

    replay.new_engine = described
    return replay.client


def release(replayed, model, dim="batch=1:4:8", **choices):
    replayed.submit(model, name="prod", dim=dim)
    return replayed.download_triton("prod", "repo", **choices)


def test_each_kind_of_gpu_gets_its_plan_with_what_was_measured_of_it(replayed, replay, model):
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    run = replayed.submit(model, name="prod", each=["gpu"], commit="abc123")
    export = replayed.download_triton("prod", "repo")
    assert (export.model.source, export.model.commit) == ("prod@1", "abc123")
    for plan, capability, (build, measured) in zip(
        export.model.plans, ("9.0", "8.9"), (run.jobs[:2], run.jobs[2:]), strict=True
    ):
        assert f'key: "{capability}" value: "{plan.file}"' in CONFIG.read_text()
        assert Path(export.path, plan.file).read_text() == build.id
        assert (plan.gpu, plan.verified) == (build.gpu, True)
        assert plan.benchmark["p99_ms"] == measured.benchmark.p99_ms
    assert not any("verifi" in note for note in export.notes)


def test_two_gpus_that_triton_cannot_tell_apart_are_refused(replayed, replay, model):
    replay.workers.append(replay.offer("gpu1", "NVIDIA H100"))
    replayed.build(model, name="prod", each=["gpu"])
    with pytest.raises(BadInput, match=r"needs its own: .* 9\.0, .* 9\.0"):
        replayed.download_triton("prod", "repo")
    assert replayed.download_triton("prod:H100", "repo").model.plans[0].file == "model.plan"


def test_a_version_is_added_beside_the_others_and_the_config_follows(replayed, model):
    first = release(replayed, model)
    before = Path(first.path, "model.plan").read_text()
    Path("repo/prod/6-old").mkdir()
    assert release(replayed, model, config="keep").version == 7
    wider = release(replayed, model, dim="batch=1:4:32")
    assert wider.version == 8 and "was replaced" in wider.notes[-1]
    assert "max_batch_size: 32" in CONFIG.read_text()
    assert Path("repo/prod/8/previous-config.pbtxt").read_text() == first.model.config_text
    assert Path(first.path, "model.plan").read_text() == before


def test_an_export_says_when_it_repeats_the_latest_version(replayed, model):
    def repeats(export):
        return any("holds the same engine" in note for note in export.notes)

    assert not repeats(release(replayed, model))
    assert repeats(replayed.download_triton("prod", "repo"))
    assert not repeats(release(replayed, model, dim="batch=1:4:32"))
    assert not repeats(replayed.download_triton("prod@1", "repo"))


def test_a_users_config_is_never_lost_and_never_kept_without_a_word(replayed, model, cases):
    release(replayed, model)
    CONFIG.write_text(edited := CONFIG.read_text() + "instance_group { count: 2 }\n")
    assert "kept with its edits" in release(replayed, model).notes[-1]
    files = listing()
    with pytest.raises(BadInput, match="lines that trtq did not write"):
        release(replayed, model, dim="batch=1:2:4")
    assert (listing(), CONFIG.read_text()) == (files, edited)
    replaced = replayed.download_triton("prod", "repo", config="replace")
    assert Path(replaced.path, "previous-config.pbtxt").read_text() == edited
    with pytest.raises(BadInput, match="other inputs or outputs"):
        release(replayed, cases / "linear.onnx", dim=None)


def test_the_config_of_an_older_version_is_not_taken_for_an_edited_one(replayed, model, cases):
    release(replayed, model, dim="batch=1:4:32")
    release(replayed, model, config="keep")
    assert "was replaced" in replayed.download_triton("prod", "repo").notes[-1]
    assert "max_batch_size: 8" in CONFIG.read_text()
    release(replayed, cases / "linear.onnx", dim=None, config="keep")
    with pytest.raises(BadInput, match="other inputs or outputs"):
        replayed.download_triton("prod", "repo")


def test_a_change_of_batching_is_named_as_the_reason_to_refuse(replayed, model):
    release(replayed, model)
    with pytest.raises(BadInput, match="served without batching"):
        release(replayed, model, dim="batch=2:4:8")
    replayed.download_triton("prod", "repo", config="replace")
    with pytest.raises(BadInput, match="served with batching"):
        release(replayed, model)


def test_a_models_folder_is_not_taken_for_a_repository(replayed, model):
    release(replayed, model)
    files = listing()
    with pytest.raises(BadInput, match="is the folder of a model"):
        replayed.download_triton("prod", "repo/prod")
    assert listing() == files


def test_exports_at_once_get_versions_of_their_own_and_a_failed_one_leaves_nothing(replayed, model):
    replayed.build(model, name="prod")
    described = replayed.triton_model("prod")

    def missing(digest, path):
        raise CorruptArtifact("gone.")

    with pytest.raises(CorruptArtifact):
        write_repository(described, "repo", missing)
    assert listing() == []
    with ThreadPoolExecutor(6) as pool:
        exports = pool.map(
            lambda _: write_repository(described, "repo", lambda _, path: path.touch()), range(6)
        )
        assert sorted(export.version for export in exports) == [1, 2, 3, 4, 5, 6]


def test_one_failed_check_outweighs_those_that_passed(replayed, replay, model):
    replayed.submit(model, name="prod")
    replay.script = lambda spec, version: {"verified": False}
    wrong = replayed.bench("prod").jobs[0]
    replay.script = lambda spec, version: {}
    replayed.bench("prod")
    with pytest.raises(BadInput, match=f"gave wrong outputs in job {wrong.id[:8]}"):
        replayed.triton_model("prod")


def test_a_name_cannot_lead_out_of_the_repository(replayed, model):
    replayed.build(model, name="prod")
    with pytest.raises(BadInput, match="cannot name a model"):
        replayed.download_triton("prod", "repo", model_name="../elsewhere")
    Path("file").touch()
    with pytest.raises(BadInput, match="cannot write to 'file/prod'"):
        replayed.download_triton("prod", "file")
