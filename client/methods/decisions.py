"""Runs that end in an answer. With `detach` each returns its run at once, and `wait` gives that."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

from trtq.client.base import ClientBase
from trtq.client.routes import Answer, decides, route, starts
from trtq.client.staging import ModelLike, path_of
from trtq.service.decisions.bisect.result import Bisection
from trtq.service.decisions.capacity.result import Capacity
from trtq.service.decisions.locate.result import Location
from trtq.service.decisions.optimize import OPTIMIZE_BUILDS
from trtq.service.decisions.optimize.result import Optimization
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.result import Repair
from trtq.service.decisions.shrink import SHRINK_BUILDS
from trtq.service.decisions.shrink.result import Shrinking
from trtq.service.decisions.sweep.result import Sweep
from trtq.service.rounds.result import Comparison
from trtq.shared.api.operations import Use
from trtq.shared.files import PathLike
from trtq.shared.model.access import Role
from trtq.shared.model.load import TRIAL_SECONDS
from trtq.shared.model.results import Run
from trtq.shared.stats.policy import THRESHOLD

if TYPE_CHECKING:
    from trtq.service.decisions.plan import Proposal


class DecisionMethods(ClientBase):
    def _decide(self, proposal: Proposal, detach: bool) -> Answer | Run:
        from trtq.service.decisions.running import decide

        return cast("Answer | Run", decide(self.context, proposal, detach))

    @route("POST /comparison", Role.READ, baseline=Use.SIDE, candidate=Use.SIDE)
    def comparison(
        self,
        baseline: PathLike,
        candidate: PathLike,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        ignore_outputs: bool = False,
    ) -> Comparison:
        """Judges what has been measured, and saves nothing.

        A side is a run, a job, a baseline's name, or a folder of trtexec --exportTimes files.
        `ID:CELL`, or `cell` for both sides, picks one cell of several.
        """
        from trtq.service.named_sides import compare_named

        store = self.context.store
        return compare_named(store, baseline, candidate, threshold, cell, ignore_outputs)

    @starts("compare", baseline=Use.SIDE, candidate=Use.SIDE)
    def compare(
        self,
        baseline: PathLike,
        candidate: PathLike,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        ignore_outputs: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Comparison:
        """As `comparison`, and saves the result as a run."""
        from trtq.service.decisions.compare.plan import save
        from trtq.service.named_sides import compare_named

        store, options = self.context.store, self.context.options({"commit": commit, "tag": tag})
        found = compare_named(store, baseline, candidate, threshold, cell, ignore_outputs)
        return save(self.context, found, options)

    @decides("remeasure")
    def remeasure(
        self,
        baseline: str,
        candidate: str,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        max_rounds: int | None = None,
        ignore_outputs: bool = False,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Comparison | Run:
        """As `compare_paired`, on the engines of two stored sides. More are built if they run out."""
        from trtq.service.decisions.compare.remeasure import propose
        from trtq.service.named_sides import find_side

        terms, about = (threshold, max_rounds, ignore_outputs), {"commit": commit, "tag": tag}
        sides = [find_side(self.context.store, name, cell) for name in (baseline, candidate)]
        proposal = propose(self.context, sides, *terms, about, detach)
        return self._decide(proposal, detach)

    @decides("compare-paired", models=Use.MODEL, configs=Use.OPTIONS)
    def compare_paired(
        self,
        /,
        models: ModelLike | Sequence[ModelLike],
        *,
        toolchains: Sequence[str] = (),
        configs: Sequence[Mapping[str, Any]] = (),
        threshold: float = THRESHOLD,
        max_rounds: int | None = None,
        ignore_outputs: bool = False,
        detach: bool = False,
        **options: Any,
    ) -> Comparison | Run:
        """Runs both sides in turn on one GPU until there is a verdict, or for `max_rounds` (10).

        Two models, toolchains or configs are the baseline's and the candidate's; one is shared.
        `options` are shared too, and win over the configs.
        """
        from trtq.service.decisions.compare.plan import propose

        paths = list(map(path_of, models)) if isinstance(models, list) else [path_of(models)]
        sides, terms = (paths, toolchains, configs), (threshold, max_rounds, ignore_outputs)
        proposal = propose(self.context, *sides, *terms, options, patient=detach)
        return self._decide(proposal, detach)

    @decides("bisect", model=Use.MODEL)
    def bisect(
        self,
        /,
        model: ModelLike,
        toolchains: Sequence[str],
        *,
        threshold: float = THRESHOLD,
        max_rounds: int | None = None,
        detach: bool = False,
        **options: Any,
    ) -> Bisection | Run:
        """Finds the first toolchain at which the model is slower than at the first, or wrong."""
        from trtq.service.decisions.bisect.plan import propose

        proposal = propose(
            self.context, path_of(model), toolchains, threshold, max_rounds, options, patient=detach
        )
        return self._decide(proposal, detach)

    @decides("locate")
    def locate(
        self,
        id: str,
        *,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Location | Run:
        """Finds the first tensor of a run or job that departs from ONNX Runtime's."""
        from trtq.service.decisions.locate.plan import propose

        proposal = propose(self.context, id, {"commit": commit, "tag": tag}, patient=detach)
        return self._decide(proposal, detach)

    @decides("repair")
    def repair(
        self,
        id: str,
        *,
        max_builds: int = REPAIR_BUILDS,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Repair | Run:
        """Finds few nodes to keep in FP32, so that the narrow engine of a run or job passes.

        `download` writes that engine, or as the part `config` the file for --config.
        """
        from trtq.service.decisions.repair.plan import propose

        about = {"commit": commit, "tag": tag}
        proposal = propose(self.context, id, max_builds, about, patient=detach)
        return self._decide(proposal, detach)

    @decides("shrink")
    def shrink(
        self,
        id: str,
        *,
        about: str | None = None,
        anonymize: bool = False,
        max_builds: int = SHRINK_BUILDS,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Shrinking | Run:
        """Cuts the model of a failed run or job down to few nodes that fail in the same way.

        `about` is the wrong output or refused node to follow. `download` writes the result.
        """
        from trtq.service.decisions.shrink.plan import propose

        given = {"commit": commit, "tag": tag}
        proposal = propose(self.context, id, about, anonymize, max_builds, given, detach)
        return self._decide(proposal, detach)

    @decides("sweep", model=Use.MODEL, vary=Use.VARIED)
    def sweep(
        self,
        /,
        model: ModelLike,
        *,
        batches: Sequence[int] = (),
        precisions: Sequence[str] = (),
        vary: Mapping[str, Sequence[Any]] | None = None,
        dynamic_batch: bool = False,
        max_latency_ms: float | Mapping[str, float] | None = None,
        max_memory: int | None = None,
        minimize: Literal["energy", "latency", "memory"] | None = None,
        repair: bool = False,
        detach: bool = False,
        **options: Any,
    ) -> Sweep | Run:
        """Tries every combination, and confirms the one of highest throughput within the limits.

        `max_latency_ms` is for the median, or by statistic: `{"p99": 8}`. `max_memory` is in bytes.
        `minimize` takes the place of throughput. `dynamic_batch` builds for batch 1 up to each size.
        With `repair`, a narrow configuration that is wrong is repaired, and tried again.
        `vary` lists values by option. `rounds` is the number of rounds that confirm (3).
        """
        from trtq.service.decisions.sweep.goals import Goal
        from trtq.service.decisions.sweep.plan import propose
        from trtq.service.decisions.sweep.variants import Axes

        axes = Axes(batches, precisions, vary or {}, dynamic_batch)
        goal = Goal.of(max_latency_ms, max_memory, minimize)
        proposal = propose(self.context, path_of(model), axes, goal, repair, options, detach)
        return self._decide(proposal, detach)

    @decides("capacity", engine=Use.ENGINE, model=Use.MODEL, arrivals=Use.FILE)
    def capacity(
        self,
        /,
        engine: PathLike | None = None,
        *,
        max_latency_ms: Mapping[str, float],
        model: ModelLike | None = None,
        price: float | Mapping[str, float] | None = None,
        rate: float | None = None,
        arrivals: PathLike | None = None,
        trial_seconds: float = TRIAL_SECONDS,
        detach: bool = False,
        **options: Any,
    ) -> Capacity | Run:
        """Finds the most requests a second that meet a limit such as `{"p99": 10}`.

        It takes an engine's name, id or file, or else builds `model`. `price` is a GPU's for an
        hour, or one for each kind. `rate` asks how many GPUs answer so many requests a second.
        """
        from trtq.service.decisions.capacity.plan import costing_of, limit_of, propose
        from trtq.service.planning.engines import measuring_requests

        asked, costing = limit_of(max_latency_ms, trial_seconds), costing_of(price, rate)
        requests_for = partial(
            measuring_requests, engine, None if model is None else path_of(model)
        )
        given = self.context.options({"layer_times": False, **options}, for_engine=model is None)
        source = None if engine is None else os.fspath(engine)
        proposal = propose(
            self.context, source, requests_for, asked, costing, arrivals, given, detach
        )
        return self._decide(proposal, detach)

    @decides("optimize", model=Use.MODEL)
    def optimize(
        self,
        /,
        model: ModelLike,
        *,
        name: str | None = None,
        exact: bool = False,
        max_builds: int = OPTIMIZE_BUILDS,
        threshold: float = THRESHOLD,
        detach: bool = False,
        **options: Any,
    ) -> Optimization | Run:
        """Searches for rewrites and a precision that make the engine faster, and confirms the gain.

        The result's id stands for the best engine, to which `name` moves. `exact` leaves out the
        rewrites that approximate.
        """
        from trtq.service.decisions.optimize.plan import propose

        terms = exact, max_builds, threshold, name
        return self._decide(propose(self.context, path_of(model), *terms, options, detach), detach)
