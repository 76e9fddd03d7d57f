"""Decides where a request may run, and makes its jobs. It is pure: the fleet comes in as a value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trtq.service.planning.requests import Request
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Error, Worker
from trtq.shared.model.routing import Offer, Route, describe_fleet, fan_out
from trtq.shared.options import flag_of
from trtq.shared.text import lines
from trtq.storage.queue import NewJob

DEFAULT_PRIORITY = 5


@dataclass(frozen=True)
class FleetView:
    live: Sequence[Offer]
    registered: Sequence[Offer]
    """The live workers and those that are away."""
    foreground: bool
    """There is no broker: `live` is this machine, and no other worker can come."""
    this_machine_only: bool
    served: bool = False
    """Whoever asks is a client of `trtq serve`, so this machine is not theirs."""

    def lacks(self, route: Route, opening: str = "") -> str:
        machine = "the server" if self.served else "this machine"
        who = f"{machine} cannot" if self.this_machine_only else "no live worker can"
        has = "It has" if self.this_machine_only else "The fleet has"
        needs = f"{opening}{who} take this job, which needs: {route.describe()}."
        sick = (
            f"{w.name}: {w.problem}" for w in self.registered if isinstance(w, Worker) and w.problem
        )
        return lines(needs, f"{has}:", describe_fleet(self.live), *sick)


@dataclass(frozen=True)
class Place:
    """Where the jobs of one cell of a run go."""

    label: str
    route: Route
    no_gpu: bool = False
    """The benchmark is skipped, because no GPU is to be had."""


def places(request: Request, fleet: FleetView, patient: bool = False) -> list[Place]:
    """One place, or one for each value of --each. A `patient` run may wait for workers to come."""
    route, each = request.route, request.spec.options.each
    measures = route.tensorrt and "benchmark" in request.steps
    # A worker can join `trtq up` too, but a run waits for one only if it would else be refused.
    runs_here = fleet.this_machine_only and any(map(route.admits, fleet.registered))
    others_may_come = not (fleet.foreground or runs_here) and (patient or not fleet.live)
    has_gpu = others_may_come or any(offer.gpu for offer in fleet.registered)
    if request.steps == ("benchmark",) and measures and not has_gpu:
        return [_place(request, "", route, no_gpu=True)]
    if fleet.foreground and (here := next(filter(route.admits, fleet.live), None)):
        # This keeps the job from other users' workers, and the rounds of a run on one GPU.
        spread = "gpu" in each or "worker" in each
        route = route.narrowed(Route(on={"host": here.host} if spread else {"worker": here.name}))
    with_gpu = route.model_copy(update={"gpu": True})
    # The build goes where its engine can then be measured.
    if measures and any(map(with_gpu.admits, fleet.registered)):
        route = with_gpu
    routes = fan_out(route, each, fleet.live) if each else {"": route}
    if not routes or not (others_may_come or any(map(route.admits, fleet.registered))):
        wanted = with_gpu if "gpu" in each else route
        raise BadInput(fleet.lacks(wanted, _why_a_gpu(request, fleet)), _advice(wanted, fleet))
    found = []
    for label, pinned in routes.items():
        # A GPU that the route rules out is no reason to leave its benchmark waiting.
        one_worker = any(offer.name == pinned.on.get("worker") for offer in fleet.registered)
        may_get_gpu = pinned.gpu or (others_may_come and not one_worker)
        found.append(_place(request, label, pinned, no_gpu=measures and not may_get_gpu))
    return found


def _place(request: Request, label: str, route: Route, no_gpu: bool) -> Place:
    place = Place(label, route, no_gpu)
    if request.spec.options.require and (skipped := _reason_to_skip(request, place)):
        hint = skipped.hint or "leave out --require"
        raise BadInput(f"--require cannot be evaluated: {skipped.message}", hint)
    return place


def for_rounds(place: Place, fleet: FleetView, preferred_gpu: str | None = None) -> Place:
    """Keeps rounds alike in a mixed fleet: on one kind of GPU, and on one toolchain."""
    route = place.route
    kinds = {offer.gpu.name for offer in fleet.live if offer.gpu and route.admits(offer)}
    if route.gpu and kinds:
        route = route.narrowed(
            Route(gpu_name=preferred_gpu if preferred_gpu in kinds else min(kinds))
        )
    able = filter(route.admits, fleet.live) if route.tensorrt else ()
    if len(defaults := {route.toolchains(offer)[0] for offer in able}) > 1:
        newest = max(defaults, key=lambda toolchain: toolchain.order)
        route = route.narrowed(Route(on={"toolchain": newest.name}))
    return replace(place, route=route)


def _why_a_gpu(request: Request, fleet: FleetView) -> str:
    options = request.spec.options
    flags = [flag_of(name) for name in options.NEED_A_GPU if getattr(options, name)]
    lacking = flags and "build" in request.steps and not any(offer.gpu for offer in fleet.live)
    return f"a build with {flags[0]} needs a GPU, and " if lacking else ""


def _advice(route: Route, fleet: FleetView) -> str:
    if not fleet.this_machine_only:
        return "choose among those with --on, start such a worker, or queue it with --detach"
    if fleet.served:
        return "ask the server's admin for a fleet that has that"
    if route.tensorrt and not any(route.toolchains(offer) for offer in fleet.live):
        wanted = "VERSION" if "toolchain" in route.on else "1.4.0.76"
        return f"trtq toolchain add tensorrt-rtx=={wanted}, or install trtq's rtx or tensorrt extra"
    return "run it on a host that has that, or set TRTQ_BROKER_URL to reach a fleet"


def round_jobs(
    request: Request, place: Place, cell: str = "", number: int = 1, cold: bool = False
) -> list[NewJob]:
    """The jobs of one round. A `cold` round builds its own engine and uses no cache."""
    options = request.spec.options
    skipped = _reason_to_skip(request, place)
    jobs: list[NewJob] = []
    for kind in request.steps:
        measuring = kind == "benchmark"
        follows = kind == "build" and "benchmark" in request.steps and not skipped
        needs_gpu = place.route.gpu or (measuring and place.route.tensorrt)
        jobs.append(
            NewJob(
                spec=request.spec.model_copy(
                    update={"kind": kind, "cold": cold, "benchmark_follows": follows}
                ),
                route=place.route.model_copy(update={"gpu": needs_gpu}),
                model=request.name,
                priority=DEFAULT_PRIORITY if options.priority is None else options.priority,
                cell=cell or place.label,
                round=number,
                depends_on=jobs[-1].id if jobs else None,
                skipped=skipped if measuring else None,
            )
        )
    return jobs


def _reason_to_skip(request: Request, place: Place) -> Error | None:
    options = request.spec.options
    if options.strip_weights:
        message = "the engine is stripped of its weights."
        return Error(kind="no_weights", message=message, hint="trtq refit, then trtq bench")
    if options.runtime_platform == "windows_amd64":
        return Error(kind="other_platform", message="the engine is built for Windows.")
    if place.no_gpu:
        return Error(
            kind="no_gpu",
            message="there is no GPU to run the engine on, so it was neither verified nor measured.",
            hint="a host with an NVIDIA GPU, or --runtime onnxruntime to measure on the CPU",
        )
    return None
