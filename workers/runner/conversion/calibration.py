"""Runs the FP32 model on the user's batches, to learn how large its tensors get."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from onnx import ModelProto, helper

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array
from trtq.workers.runner.conversion import thresholds
from trtq.workers.runner.conversion.flow import Flow
from trtq.workers.runner.conversion.formats import FP32
from trtq.workers.runner.conversion.protos import FreshNames
from trtq.workers.runner.conversion.smoothing import Channels, is_crowded, multipliers
from trtq.workers.runner.conversion.targets import Operand, Targets
from trtq.workers.runner.conversion.weights import WeightStore

Batches = Callable[[], Iterable[Mapping[str, Array]]]
"""Reads the batches anew at each call, one at a time."""


class CannotRun(Exception):
    """ONNX Runtime failed on the model, or on a batch."""


@dataclass(frozen=True)
class Calibrator:
    batches: Batches = list
    method: str = "minmax"
    percentile: float = 99.99


@dataclass
class Calibration:
    batches: int = 0
    peaks: dict[str, float] = field(default_factory=dict)
    """The largest finite magnitude of each float tensor in the main graph."""
    weights: dict[str, Array] = field(default_factory=dict)
    """The weights to quantize, also those that the graph computes, after their smoothing."""
    multipliers: dict[Operand, Array] = field(default_factory=dict)
    clips: dict[Operand, float] = field(default_factory=dict)
    """The magnitude at which each activation saturates, after its smoothing."""
    crowded: list[str] = field(default_factory=list)
    """The weights with an outlier that INT8 cannot hold beside their other values."""


def calibrate(
    flow: Flow, store: WeightStore, targets: Targets, calibrator: Calibrator, scratch: Path
) -> Calibration:
    found = Calibration()
    weights = dict.fromkeys(target.weight for group in targets.values() for target in group)
    found.weights = {n: store.read(flow.constants[n]) for n in weights if n in flow.constants}
    computed = [name for name in weights if name not in flow.constants]
    channels = {operand: Channels() for operand in targets if operand.smoothed}
    with TemporaryDirectory(dir=scratch) as folder:
        probe = _Probe(flow, store, [*computed, *(o.name for o in targets)], Path(folder))
        for batch in calibrator.batches():
            peaks, values = probe.run(batch)
            found.batches += 1
            found.weights |= {name: values[name] for name in computed}
            _refuse_not_finite(peaks, values, found.batches)
            for name, peak in peaks.items():
                found.peaks[name] = max(found.peaks.get(name, 0), peak)
            for operand, seen in channels.items():
                seen.add(values[operand.name])
        found.clips = {operand: found.peaks[operand.name] for operand in targets}
        for operand, seen in channels.items():
            _smooth(found, operand, seen, targets)
        if calibrator.method != "minmax":
            _clip(found, probe, calibrator)
    return found


def _refuse_not_finite(peaks: Mapping[str, float], values: Mapping[str, Array], batch: int) -> None:
    for name, array in values.items():
        if name in peaks and not np.isfinite(array).all():
            raise BadInput(
                f"calibration batch {batch} makes the tensor '{name}' NaN or infinite, so it has "
                "no scale.",
                "check that batch's values, or --keep-fp32 the nodes that read this tensor",
            )


def _smooth(found: Calibration, operand: Operand, channels: Channels, targets: Targets) -> None:
    group = targets[operand]
    rows = [found.weights[t.weight].T if t.transposed else found.weights[t.weight] for t in group]
    found.multipliers[operand] = factors = multipliers(channels, rows)
    found.clips[operand] = float(np.max(channels.peaks * factors))
    for target, matrix in zip(group, rows, strict=True):
        found.crowded += [target.weight] * is_crowded(channels, matrix, factors)
        divisors = factors if target.transposed else factors[:, None]
        found.weights[target.weight] = found.weights[target.weight] / divisors


def _clip(found: Calibration, probe: "_Probe", calibrator: Calibrator) -> None:
    """A second pass, since a histogram needs its top before its first value."""
    counts = {o: np.zeros(thresholds.BINS, np.int64) for o, top in found.clips.items() if top}
    for batch in calibrator.batches():
        values = probe.run(batch)[1]
        for operand, bins in counts.items():
            smoothed = values[operand.name] * found.multipliers.get(operand, 1)
            bins += thresholds.histogram(smoothed, found.clips[operand])
    for operand, bins in counts.items():
        if calibrator.method == "entropy":
            found.clips[operand] *= thresholds.by_entropy(bins)
        else:
            found.clips[operand] *= thresholds.by_percentile(bins, calibrator.percentile)


class _Probe:
    """The model with more outputs: some tensors whole, and each one's peak, which takes no room."""

    def __init__(self, flow: Flow, store: WeightStore, whole: list[str], folder: Path) -> None:
        model, fresh = ModelProto(), FreshNames(flow.model)
        model.CopyFrom(flow.model)
        graph = model.graph
        tensors = [value.name for value in graph.input]
        tensors += [name for node in flow.nodes if flow.in_main(node) for name in node.outputs]
        self._peaks = {name: fresh.like(f"{name}_peak") for name in flow.floats(tensors)}
        zero, infinity = fresh.like("zero"), fresh.like("infinity")
        for name, number in ((zero, 0), (infinity, np.inf)):
            graph.initializer.append(helper.make_tensor(name, FP32.code, [], [number]))
        for name, peak in self._peaks.items():
            size, finite, kept = (fresh.like(f"{name}_{n}") for n in ("size", "finite", "kept"))
            graph.node.append(helper.make_node("Abs", [name], [size]))
            graph.node.append(helper.make_node("Less", [size, infinity], [finite]))
            graph.node.append(helper.make_node("Where", [finite, size, zero], [kept]))
            graph.node.append(helper.make_node("ReduceMax", [kept], [peak], keepdims=0))
        self._whole = list(dict.fromkeys(whole))
        self._outputs = [*self._peaks.values(), *self._whole]
        del graph.output[:]
        for name in self._outputs:
            graph.output.add(name=name)
        self._path = folder / "model.onnx"
        store.save(model, self._path)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with self._explaining():
            self._session = onnxruntime.InferenceSession(
                str(self._path), options, ["CPUExecutionProvider"]
            )

    def run(self, batch: Mapping[str, Array]) -> tuple[dict[str, float], dict[str, Array]]:
        with self._explaining():
            results = self._session.run(self._outputs, dict(batch))
        values = dict(zip(self._outputs, results, strict=True))
        peaks = {name: float(values[output]) for name, output in self._peaks.items()}
        return peaks, {name: values[name] for name in self._whole}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            raise CannotRun(str(error).replace(str(self._path), "the model")) from None
