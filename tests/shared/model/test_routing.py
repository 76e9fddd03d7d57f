"""Routing is pure, so fleets with GPUs are given here as values."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.fleet_stores import RTX, gpu, offer
from trtq.service.planning.engines import refuse_second_refit, where_it_loads
from trtq.service.planning.placement import FleetView, places, round_jobs
from trtq.service.planning.requests import Request
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Engine
from trtq.shared.model.routing import Route, Toolchain, fan_out
from trtq.shared.model.specs import Spec

TEN = Toolchain(flavour="tensorrt", version="10.16.1.11")
ELEVEN = Toolchain(flavour="tensorrt", version="11.4.0.106")
FLEET = [
    offer("h1", (ELEVEN, TEN), gpu=gpu("H100 80GB HBM3"), labels={"pool": "night"}),
    offer("h2", (TEN, RTX), gpu=gpu("H100 80GB HBM3"), allow_code=True),
    offer("h200", (TEN,), gpu=gpu("H200")),
    offer("a100", (TEN,), gpu=gpu("A100-SXM4-80GB", "8.0")),
    offer("cpu", (TEN, RTX)),
]


def takers(route):
    return " ".join(each.name for each in FLEET if route.admits(each))


@pytest.mark.parametrize(
    ("needs", "names"),
    [
        ({}, "h1 h2 h200 a100 cpu"),
        ({"gpu": True}, "h1 h2 h200 a100"),
        ({"code": True}, "h2"),
        ({"on": {"gpu": "h100"}}, "h1 h2"),
        ({"on": {"gpu": "A100"}}, "a100"),
        ({"on": {"gpu": "A10"}}, ""),
        ({"on": {"gpu": "sm90"}}, "h1 h2 h200"),
        ({"on": {"toolchain": "11"}}, "h1"),
        ({"on": {"toolchain": "10.1"}}, ""),
        ({"on": {"toolchain": "tensorrt-cu13==10.16"}}, "h1 h2 h200 a100"),
        ({"on": {"toolchain": "rtx"}}, "h2 cpu"),
        ({"on": {"worker": "h2"}}, "h2"),
        ({"on": {"host": "host-of-cpu"}}, "cpu"),
        ({"on": {"pool": "night", "gpu": "H100"}}, "h1"),
        ({"on": {"pool": "day"}}, ""),
    ],
)
def test_route_admits_just_the_workers_that_meet_it(needs, names):
    route = Route(**needs)
    assert takers(route) == takers(Route.model_validate_json(route.key)) == names


@pytest.mark.parametrize(
    ("toolchain", "options", "names"),
    [
        (TEN, {}, "h1 h2"),
        (ELEVEN, {}, "h1"),
        (TEN, {"hardware_compatibility": "same_compute_capability"}, "h1 h2 h200"),
        (TEN, {"hardware_compatibility": "ampere_plus"}, "h1 h2 h200 a100"),
        (RTX, {}, "h2"),
    ],
)
def test_engine_goes_only_where_it_loads(toolchain, options, names):
    assert (
        takers(Spec(kind="build", requested=options).engine_route(toolchain, FLEET[0].gpu)) == names
    )


OLDEST = Toolchain(flavour="tensorrt", version="10.8.0.43")
T4 = offer("t4", (TEN, RTX), gpu=gpu("T4", "7.5"))


def loads_on(toolchain, **options):
    route = Spec(kind="build", requested=options).engine_route(toolchain, FLEET[0].gpu)
    return Route.model_validate_json(route.key)


def test_a_portable_engine_goes_to_no_gpu_before_ampere():
    assert not loads_on(TEN, hardware_compatibility="ampere_plus").admits(T4)
    assert not loads_on(RTX).admits(T4)
    assert loads_on(RTX, compute_capabilities=["75"]).admits(T4)
    assert "compute capability 8.0 or higher" in loads_on(RTX).describe()


def test_a_version_compatible_engine_goes_to_no_earlier_version():
    everything = offer("all", (OLDEST, RTX, TEN, ELEVEN), gpu=FLEET[0].gpu, allow_code=True)
    assert loads_on(ELEVEN, version_compatible=True).toolchains(everything) == [ELEVEN]
    assert loads_on(TEN, version_compatible=True).toolchains(everything) == [TEN, ELEVEN]
    bare = loads_on(TEN, version_compatible=True, exclude_lean_runtime=True)
    assert bare.toolchains(everything) == [TEN]


def stored(toolchain, route="{}", parent_id=None, **options):
    spec = Spec(kind="build", requested=options)
    return Engine.model_construct(
        id="e" * 16, toolchain=toolchain, spec=spec, route=route, parent_id=parent_id
    )


@pytest.mark.parametrize(
    ("wanted", "versions"), [("", [TEN, ELEVEN]), ("11", [ELEVEN]), ("10.8", []), ("rtx", [])]
)
def test_a_stored_engine_keeps_its_limits_whichever_toolchain_is_wanted(wanted, versions):
    options = {"version_compatible": True, "hardware_compatibility": "ampere_plus"}
    engine = stored(TEN, Spec(kind="build", requested=options).engine_route(TEN, None).key)
    route = where_it_loads(engine, Route(on={"toolchain": wanted} if wanted else {}))
    everything = offer("all", (OLDEST, RTX, TEN, ELEVEN), gpu=FLEET[3].gpu, allow_code=True)
    assert route.toolchains(everything) == versions
    assert not route.admits(everything.model_copy(update={"gpu": T4.gpu}))


@pytest.mark.parametrize(
    ("toolchain", "stripped", "refused"),
    [(OLDEST, True, True), (OLDEST, False, False), (TEN, True, False), (RTX, True, False)],
)
def test_before_10_14_the_refit_of_a_stripped_engine_is_not_refitted_again(
    toolchain, stripped, refused
):
    parent = SimpleNamespace(has_weights=not stripped)
    store = SimpleNamespace(records=SimpleNamespace(engine={"abcdef012": parent}.get))
    with pytest.raises(BadInput, match="trtq refit abcdef01 MODEL") if refused else nullcontext():
        refuse_second_refit(store, stored(toolchain, parent_id="abcdef012"))


@pytest.mark.parametrize(
    ("each", "groups"),
    [
        (["gpu"], ["a100", "h1 h2", "h200"]),
        (["worker"], ["a100", "cpu", "h1", "h2", "h200"]),
        (["toolchain"], ["h1 h2 h200 a100", "h2 cpu", "h1"]),
        (["gpu", "toolchain"], ["a100", "h1 h2", "h1", "h2", "h200"]),
    ],
)
def test_fan_out_makes_one_route_for_each_kind(each, groups):
    assert [takers(route) for route in fan_out(Route(), each, FLEET).values()] == groups


def submit(on, patient=False, live=FLEET, known=FLEET):
    request = Request("m.onnx", Spec(kind="build"), ("build", "benchmark"), Route(on=on))
    [place] = places(request, FleetView(live, known, False, False), patient)
    return round_jobs(request, place)


def test_build_goes_where_its_engine_can_be_measured():
    assert [takers(job.route) for job in submit({"toolchain": "rtx"})] == ["h2", "h2"]


@pytest.mark.parametrize("patient", [False, True])
def test_benchmark_pinned_to_a_worker_without_a_gpu_is_skipped_not_stranded(patient):
    assert submit({"worker": "cpu"}, patient)[1].skipped.kind == "no_gpu"


def test_job_waits_for_a_worker_that_is_away_and_is_refused_if_none_was_ever_seen():
    assert not submit({"gpu": "H200"}, live=FLEET[:1])[1].skipped
    with pytest.raises(BadInput, match=r"(?s)needs: gpu=B200.*h1 \(NVIDIA H100"):
        submit({"gpu": "B200"})
