"""Builder options that undo each other, or that only some versions have."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.fleet_stores import RTX
from support.runner import build_in_runner
from trtq.client import BadInput
from trtq.runtime.library import Library
from trtq.shared.formats.layer_information import all_layers, first_profile
from trtq.shared.options import BUILD_GROUPS, Options
from trtq.workers.runner.tensorrt import config
from trtq.workers.runner.tensorrt.adapter import TensorRT


@pytest.mark.parametrize(
    "options",
    [
        {"refittable": True, "refit_identical": True},
        {"refittable": True, "refittable_weights": "w"},
        {"refit_identical": True, "refit_individual": True},
    ],
)
def test_two_kinds_of_refit_are_refused_before_any_job(client, cases, options):
    flags = " and ".join(f"--{name.replace('_', '-')}" for name in options)
    with pytest.raises(BadInput, match=f"{flags} exclude each other"):
        client.build(cases / "linear.onnx", **options)


def test_a_setting_that_a_later_one_undid_is_noticed(cases, tmp_path):
    both = {"refit_identical": True, "refit_individual": True}
    error = build_in_runner(tmp_path, cases / "linear.onnx", RTX, **both).error
    assert error.kind == "unsupported_option"
    assert "--refit-identical" in error.message and "another option undid it" in error.message


def test_a_tensor_cannot_be_put_on_the_host(client, cases):
    with pytest.raises(BadInput, match="cannot put 'x' on the host"):
        client.build(cases / "linear.onnx", tensor_locations="x:HOST")


class ConfigOf11:
    """The text attributes of TensorRT 11.1's IBuilderConfig, as NvInfer.h describes them."""

    build_route, profile_stream, plugins_to_serialize, num_optimization_profiles = "", 0, (), 0
    profiling_verbosity = None
    all_build_routes = json.dumps(
        {"tuner_options": [{"option": "-wide_convs", "allowed_values": "-wide_convs=[on|off]"}]}
    )

    @property
    def remote_auto_tuning_config(self):
        raise RuntimeError("basic_string: construction from null is not valid")

    def get_tactic_sources(self):
        return 0


def configured(config_of_11, **options):
    no_members = SimpleNamespace(__members__={})
    adapter = SimpleNamespace(
        trt=SimpleNamespace(
            BuilderFlag=no_members, MemoryPoolType=no_members, PreviewFeature=no_members
        ),
        toolchain=SimpleNamespace(family="11"),
        work=SimpleNamespace(options=Options.of(options)),
        applying=lambda option: nullcontext(),
        member=lambda enum, name: name,
        names_in=lambda enum, mask: [],
    )
    draft = SimpleNamespace(config=config_of_11, network=SimpleNamespace(num_inputs=0))
    config.configure(adapter, draft, SimpleNamespace(profiles=()))
    return config.read_back(adapter, config_of_11)


def test_a_build_route_is_checked_set_and_read_back_and_unset_text_is_never_read():
    assert (
        configured(ConfigOf11(), build_route=" -wide_convs=off ")["build_route"]
        == "-wide_convs=off"
    )
    assert (
        not {"build_route", "remote_auto_tuning"}
        & configured(ConfigOf11(), build_route="default").keys()
    )
    with pytest.raises(ValueError, match=r"no knob '-wide_conv'.*Did you mean '-wide_convs'"):
        configured(ConfigOf11(), build_route="-wide_conv=off")
    with pytest.raises(BadInput, match="'wide_convs' is not -KNOB=VALUE"):
        Options.of({"build_route": "wide_convs"})


def test_a_build_route_is_refused_where_the_toolchain_has_none(cases, tmp_path):
    error = build_in_runner(tmp_path, cases / "linear.onnx", RTX, build_route="-a=on").error
    assert "only on TensorRT 11" in error.message


def layer(name, tensor):
    return {"Name": name, "Inputs": [{"Name": tensor}]}


@pytest.mark.parametrize(
    ("layers", "profiles", "count"),
    [
        (["a", "b"], 1, 2),
        (["a", "b", "a [profile 1]", "b [profile 1]", "a [profile 2]"], 3, 2),
        (
            [layer("k0", "x"), layer("k1", "x [profile 1]"), layer("k2", "t"), layer("k3", "u")],
            2,
            1,
        ),
        (["a [profile 1]", "b [profile 1]"], 2, 2),
        (["k0", "k1", "k2", "k3"], 2, 2),
    ],
)
def test_an_engines_layers_are_counted_once_however_many_profiles_it_has(layers, profiles, count):
    listed = all_layers({"Layers": layers})
    assert first_profile(listed, profiles) == listed[:count]


def test_an_engine_is_loaded_on_the_dla_core_that_it_was_built_for(monkeypatch):
    """With no DLA here, the runtime is a stand-in."""
    monkeypatch.setattr(Library, "new_runtime", lambda *_: SimpleNamespace(DLA_core=-1))
    adapter = TensorRT.__new__(TensorRT)
    adapter.errors = []
    for given, core in ({}, -1), ({"dla_core": 0}, 0), ({"dla_core": 1}, 1):
        inherited = Options.of(given).given(*BUILD_GROUPS)
        adapter.work = SimpleNamespace(options=Options.of(inherited))
        assert adapter.new_runtime(False).DLA_core == core
