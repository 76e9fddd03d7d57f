"""Runs the FP32 model on the user's batches, to learn how large its tensors get."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx_ir as ir

from trtq.graph import files
from trtq.graph.draft import Calibrator, ModelDraft
from trtq.graph.errors import CannotRun
from trtq.graph.inference import forget_types
from trtq.graph.nodes import floats, name_of, outputs_of
from trtq.graph.precision import thresholds
from trtq.graph.precision.flow import Flow
from trtq.graph.precision.formats import FP32
from trtq.graph.precision.measuring import Meter
from trtq.graph.precision.smoothing import Channels, is_crowded, multipliers
from trtq.graph.precision.targets import Operand, Quantizable
from trtq.graph.tensors import computed
from trtq.graph.tidying import untidy
from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array


@dataclass
class Calibration:
    batches: int = 0
    peaks: dict[str, float] = field(default_factory=dict)
    """The largest finite magnitude of each float tensor in the main graph."""
    weights: dict[str, ir.TensorProtocol] = field(default_factory=dict)
    """The weights to quantize, also those that the graph computes, after their smoothing."""
    multipliers: dict[Operand, Array] = field(default_factory=dict)
    clips: dict[Operand, float] = field(default_factory=dict)
    """The magnitude at which each activation saturates, after its smoothing."""
    crowded: list[str] = field(default_factory=list)
    """The weights with an outlier that INT8 cannot hold beside their other values."""


def calibrate(
    draft: ModelDraft, flow: Flow, targets: Sequence[Quantizable], others: Iterable[Operand]
) -> Calibration:
    """`others` need a scale too, though they meet no weight."""
    found, calibrator = Calibration(), draft.recipe.calibrator
    groups = defaultdict[Operand, list[Quantizable]](list, {operand: [] for operand in others})
    for target in targets:
        groups[target.activation].append(target)
    weights = flow.named(target.weight for target in targets)
    found.weights = {name_of(w): flow.constants[w] for w in weights if w in flow.constants}
    derived = [name_of(weight) for weight in weights if weight not in flow.constants]
    channels = {operand: Channels() for operand in groups if operand.smoothed}
    with TemporaryDirectory(dir=draft.scratch) as folder:
        probe = _Probe(flow, [*derived, *(operand.name for operand in groups)], Path(folder))
        for batch in calibrator.batches():
            peaks, values = probe.run(batch)
            found.batches += 1
            _refuse_not_finite(values, found.batches)
            found.weights |= {name: ir.Tensor(values[name]) for name in derived}
            found.peaks = {n: max(found.peaks.get(n, 0), peak) for n, peak in peaks.items()}
            for operand, seen in channels.items():
                seen.add(values[operand.name])
        found.clips = {operand: found.peaks[operand.name] for operand in groups}
        for operand, seen in channels.items():
            _smooth(found, operand, seen, groups[operand])
        if calibrator.method != "minmax":
            _clip(found, probe, calibrator)
    return found


def _refuse_not_finite(values: Mapping[str, Array], batch: int) -> None:
    for name, array in values.items():
        if not np.isfinite(array).all():
            raise BadInput(
                f"calibration batch {batch} makes the tensor '{name}' NaN or infinite, so it has "
                "no scale.",
                "check that batch's values, or --keep-fp32 the nodes that read this tensor",
            )


def _smooth(
    found: Calibration, operand: Operand, seen: Channels, group: Sequence[Quantizable]
) -> None:
    weights = [found.weights[target.weight] for target in group]
    rows = [w.numpy().T if t.transposed else w.numpy() for t, w in zip(group, weights, strict=True)]
    found.multipliers[operand] = factors = multipliers(seen, rows)
    found.clips[operand] = float(np.max(seen.peaks * factors))
    for target, weight, matrix in zip(group, weights, rows, strict=True):
        found.crowded += [target.weight] * is_crowded(seen, matrix, factors)
        divisors = factors if target.transposed else factors[:, None]
        found.weights[target.weight] = computed(weight, divisors.__rtruediv__, weight.dtype)


def _clip(found: Calibration, probe: "_Probe", calibrator: Calibrator) -> None:
    """Lowers each clip by a histogram. That takes a second run, since it needs its top first."""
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

    def __init__(self, flow: Flow, whole: list[str], folder: Path) -> None:
        import onnxruntime  # A conversion to 16 bits does without it.

        model = flow.model.clone()
        values, meter = ir.convenience.create_value_mapping(model.graph), Meter(model)
        tensors = map(name_of, floats([*flow.model.graph.inputs, *outputs_of(flow.main)]))
        self._peaks = {name: meter.peak(values[name]) for name in tensors}
        self._whole = list(dict.fromkeys(whole))
        self._floats = set(map(name_of, floats(model.graph.inputs)))
        forget_types(model)
        untidy(model)
        model.graph.outputs.extend(values[name] for name in self._whole)
        self._path = folder / "model.onnx"
        files.save(model, self._path)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with self._explaining():
            self._session = onnxruntime.InferenceSession(
                str(self._path), options, ["CPUExecutionProvider"]
            )

    def run(self, batch: Mapping[str, Array]) -> tuple[dict[str, float], dict[str, Array]]:
        outputs = [*self._peaks.values(), *self._whole]
        feed = {name: FP32.cast(a) if name in self._floats else a for name, a in batch.items()}
        with self._explaining():
            values = dict(zip(outputs, self._session.run(outputs, feed), strict=True))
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
