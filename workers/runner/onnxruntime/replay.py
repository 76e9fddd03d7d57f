"""Runs a graph again from its discrete choices on, once for each nudge, to find its near ties."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array
from trtq.shared.verification.dependence import Analysis, nodes_within, reads
from trtq.shared.verification.lists import Listing
from trtq.shared.verification.nudges import Nudge, blind_nudges, plan_nudges
from trtq.shared.verification.operators import COSTLY
from trtq.shared.verification.ties import Origin, Ties, gather_ties
from trtq.shared.verification.tolerance import Tolerance, widened
from trtq.workers.runner.onnxruntime.choices import Choice, Values
from trtq.workers.runner.onnxruntime.loading import LoadedModel

Loader = Callable[[ModelProto, int], LoadedModel]
"""Takes a model and its number of threads, or 0 for all."""


class _Stage:
    """One choice, or all the other nodes of one level, as a model of its own."""

    def __init__(self, nodes: Sequence[NodeProto], choice: Choice | None = None) -> None:
        self.nodes, self.choice = nodes, choice
        self.results = [name for node in nodes for name in node.output if name]
        own = set(self.results)
        self.reads = list(dict.fromkeys(n for node in nodes for n in reads(node) if n not in own))
        self.weights: list[str] = []
        self._loaded: LoadedModel | None = None

    def run(self, feed: Values, whole: ModelProto, load: Loader) -> dict[str, Array]:
        if self._loaded is None:
            graph = GraphProto(name="stage", node=self.nodes)
            graph.initializer.extend(t for t in whole.graph.initializer if t.name in self.weights)
            for name, values in feed.items():
                element_type = helper.np_dtype_to_tensor_dtype(values.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element_type, None))
            for name in self.results:
                graph.output.add(name=name)
            for attribute in graph.node[0].attribute if self.choice else ():
                if attribute.name == "sorted" and graph.node[0].op_type == "TopK":
                    attribute.i = 1
            opsets, version = whole.opset_import, max(whole.ir_version, 4)
            model = ModelProto(graph=graph, opset_import=opsets, ir_version=version)
            # Every stage would otherwise keep a pool of spinning threads.
            costly = any(node.op_type in COSTLY for node in nodes_within(self.nodes))
            self._loaded = load(model, 0 if costly else 1)
        return self._loaded.run(feed)


class Replay:
    def __init__(
        self, model: ModelProto, analysis: Analysis, tolerance: Tolerance, load: Loader
    ) -> None:
        self._model, self._load, self._tolerance = model, load, tolerance
        graph = model.graph
        outputs = [tensor.name for tensor in graph.output]
        self._dependence = {
            name: analysis.dependence[name]
            for name in outputs
            if name in analysis.dependence and name not in analysis.random
        }
        self._choices: dict[int, Choice] = {}
        plain: dict[int, list[NodeProto]] = {}
        wanted = set(self._dependence)
        for position, node in reversed(list(enumerate(graph.node))):
            made = wanted.intersection(node.output)
            if made and (level := analysis.levels[made.pop()]):
                wanted.update(reads(node))
                if position not in analysis.choices:
                    plain.setdefault(level, []).insert(0, node)
                    continue
                # Scores that are verified too may each be off by a whole tolerance, and pass.
                room = 2 if node.input and node.input[0] in outputs else 1
                limit = Tolerance(room * tolerance.rtol, tolerance.atol and room * tolerance.atol)
                self._choices[position] = Choice(node, position, level, analysis.inexact, limit)
        self._stages: list[_Stage] = []
        choices = self._choices.values()
        for level in sorted({choice.level for choice in choices} | plain.keys()):
            self._stages += [_Stage([c.node], c) for c in choices if c.level == level]
            self._stages += [_Stage(plain[level])] if level in plain else []
        weights = {tensor.name for tensor in graph.initializer}
        needed = {name for stage in self._stages for name in stage.reads} | set(self._dependence)
        for stage in self._stages:
            if not stage.choice:
                stage.results = [name for name in stage.results if name in needed]
                stage.weights = [name for name in stage.reads if name in weights]
                stage.reads = [name for name in stage.reads if name not in weights]
        self.watched = {name for stage in self._stages for name in stage.reads + stage.results}
        """The tensors that `ties` needs from a run of the whole model."""

    def ties(self, values: Values) -> Ties:
        if not all(isinstance(values[name], np.ndarray) for name in self.watched):
            return self._untried()  # A sequence passes from one stage to another.
        crowded = {
            position
            for position, choice in self._choices.items()
            if choice.op == "TopK" and (contest := choice.contest(values)) and contest.crowded()
        }
        runs, bounds = [], 0
        listings: dict[int, list[Listing]] = {at: [] for at, c in self._choices.items() if c.lists}
        for nudge in (None, *self._nudges(values)):
            # A large nudge may take an index out of its table. A right engine does not do that.
            with suppress(JobFailure):
                run = values if nudge is None else self._run(values, nudge)
                runs.append({name: widened(run[name]) for name in self._dependence})
                bounds += bool(nudge and nudge.bound)
                for position, seen in listings.items():
                    seen.append(self._choices[position].listing(run))
        if len(runs) == 1:
            return self._untried()
        origins = {}
        for name, dependence in self._dependence.items():
            before = sorted(dependence.choices & self._choices.keys())
            lists = [at for at in before if at in listings and not dependence.counted]
            origins[name] = Origin(
                choice=self._choices[(lists or before)[-1]].label,
                list_id=lists[-1] if lists else None,
                listings=listings[lists[-1]] if lists else (),
                rounded=any(self._choices[position].rounds for position in before),
                blended=dependence.blended or dependence.counted,
                drifts=dependence.costly or any(self._choices[at].blind for at in before),
                crowded=bool(crowded.intersection(before)),
            )
        return gather_ties(runs, bounds, origins, self._tolerance)

    def _nudges(self, values: Values) -> list[Nudge]:
        choices = self._choices.values()
        periods: dict[int, int] = {}
        for choice in choices:
            if contest := choice.contest(values):
                periods[choice.level] = max(periods.get(choice.level, 1), contest.period())
        costly = any(dependence.costly for dependence in self._dependence.values())
        lists, shifts = any(c.lists for c in choices), any(c.shifts for c in choices)
        nudges = plan_nudges(periods, lists, shifts, costly)
        if any(choice.blind for choice in choices):
            nudges += blind_nudges(costly)
        if any(choice.op == "NonMaxSuppression" for choice in choices) and not costly:
            nudges += [Nudge(bound="sure"), Nudge(bound="possible")]
        return nudges

    def _untried(self) -> Ties:
        last = {name: max(d.choices & self._choices.keys()) for name, d in self._dependence.items()}
        return Ties({name: self._choices[at].label for name, at in last.items()}, untried=[*last])

    def _run(self, reference: Values, nudge: Nudge) -> Values:
        changed: dict[str, Array] = {}
        values: Mapping[str, Array] = ChainMap(changed, dict(reference))
        for stage in self._stages:
            feed = {name: values[name] for name in stage.reads}
            nudged = stage.choice.nudged(feed, nudge) if stage.choice else {}
            lists = stage.choice is not None and stage.choice.lists
            if not (nudged or lists or changed.keys() & feed.keys()):
                continue
            results = stage.run(feed | nudged, self._model, self._load)
            if stage.choice:
                stage.choice.settle(results, feed, nudge)
            changed |= {n: a for n, a in results.items() if not np.array_equal(a, reference[n])}
        return values
