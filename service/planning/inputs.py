"""Plans what a job runs on and is judged by: its batches, their shapes, labels and metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trtq.service.planning.metrics import check_coverage, check_requirements
from trtq.shared.datasets.coverage import LabelKind
from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import readable
from trtq.shared.formats.grammar import Shape, shell_pair
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.specs import BATCHES_FILE, INPUTS_FILE, LABELS_FILE, Files, Model
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.options import Options
from trtq.shared.text import counted
from trtq.shared.values import Json
from trtq.storage.artifacts import Artifacts

# NumPy is imported only for a request that names its own inputs.
if TYPE_CHECKING:
    from trtq.service.planning.datasets import DataSet

ReportProgress = Callable[[str], None]
"""Tells the user how far the reading of a data set is."""


@dataclass(frozen=True)
class Shaping:
    """How one request turns its options into shapes."""

    inputs: Sequence[Tensor]
    plan: Callable[[Options], ShapePlan]
    built: ShapePlan | None = None
    """The plan of an engine that exists already, whose ranges cannot change."""
    resize: bool = False
    """A sweep or a suite chooses the batch size, so the rows of one file are fitted to it too."""


@dataclass
class PlannedInputs:
    options: Options
    plan: ShapePlan | None = None
    files: Files = field(default_factory=dict)
    renamed: Json = field(default_factory=dict)
    """The new values of the options that named paths."""
    notes: tuple[str, ...] = ()


def _check_values(options: Options, inputs: Sequence[Tensor], plan: ShapePlan) -> None:
    """What is generated must not set the amount of work: a length of 1 would time next to none."""
    given = options.input_values
    if options.inputs and not options.verify_range:
        if given:
            raise BadInput("--inputs and --input-values were both given.", "use one of them")
        return
    open_ = {tensor.name: tensor for tensor in inputs if not tensor.holds_shape}
    for name, numbers in given.items():
        from trtq.shared.formats.arrays import filled

        if name not in open_:
            problem = f"--input-values cannot fill '{name}'.{suggest(name, list(open_))}"
            raise BadInput(problem, f"one of {describe(open_.values())}")
        filled(open_[name], plan.shapes[name], numbers)
    known = {*given, *options.raw_inputs}
    if missing := [t for t in inputs if t.sets_work and t.name not in known]:
        flags = " ".join(f"--input-values {shell_pair(t.name, '=', 'N')}" for t in missing)
        raise BadInput(
            f"how much the model computes depends on the values of {describe(missing)}, so trtq "
            "does not make them up.",
            f"add {flags}" + ", or give all inputs with --inputs" * (not options.verify_range),
        )


class InputPlanner:
    """Reads and stores a data set once, however many requests name it."""

    def __init__(self, artifacts: Artifacts, progress: ReportProgress | None = None) -> None:
        self._artifacts, self._progress = artifacts, progress or (lambda _text: None)
        self._data_sets: dict[object, DataSet] = {}
        self._labels: dict[object, tuple[str, LabelKind, tuple[str, ...]]] = {}

    def plan(
        self, options: Options, model: Model | None, shaping: Shaping | None, runs: bool = True
    ) -> PlannedInputs:
        """`shaping` is None where only TensorRT knows the inputs. A build alone `runs` nothing."""
        check_requirements(options, model)
        planned, labels = PlannedInputs(options), None
        if options.inputs and options.raw_inputs:
            raise BadInput("--inputs and --raw-inputs were both given.", "use one of them")
        if options.inputs:
            data = self._read(options, shaping.inputs if shaping else None, runs)
            self._add_batches(planned, data, shaping, runs)
            if options.labels:
                labels = self._add_labels(planned, data, readable(options.labels, "labels file"))
        elif shaping:
            planned.plan = shaping.plan(options)
        if runs and shaping and planned.plan:
            _check_values(options, shaping.inputs, planned.plan)
        if model:
            check_coverage(options, model, labels)
        self._add_own_metrics(planned)
        planned.notes += planned.plan.notes if planned.plan else ()
        return planned

    def first_shapes(self, options: Options, inputs: Sequence[Tensor]) -> dict[str, Shape] | None:
        """Those of the first batch of --inputs, if it is given."""
        if not options.inputs:
            return None
        _, shapes = next(self._read(options, inputs, runs=True).each_shape())
        return shapes

    def _read(self, options: Options, inputs: Sequence[Tensor] | None, runs: bool) -> "DataSet":
        from trtq.service.planning.datasets import read_data_set

        path = Path(options.inputs or "").expanduser()
        labels = readable(options.labels, "labels file") if options.labels else None
        if (
            key := (path, None if inputs is None else tuple(inputs), labels, runs)
        ) not in self._data_sets:
            store = self._artifacts if runs else None
            self._data_sets[key] = read_data_set(path, inputs, labels, store, self._progress)
        return self._data_sets[key]

    def _add_batches(
        self, planned: PlannedInputs, data: "DataSet", shaping: Shaping | None, runs: bool
    ) -> None:
        from trtq.service.planning.batch_shapes import shape_for_all_batches, shape_for_first_batch
        from trtq.shared.formats.arrays import write_arrays

        asked, timed, more = planned.options, data.first.arrays, data.batches > 1
        if shaping:
            # Every row counts once the inputs are a data set, or something is computed over them.
            whole = more or data.folder or bool(asked.labels or asked.require or asked.metric)
            shaped = shape_for_first_batch(data, asked, shaping, whole or shaping.resize)
            planned.options, planned.plan, timed = shaped.options, shaped.plan, shaped.timed
            if more := more or (whole and shaped.resized):
                planned.plan = shape_for_all_batches(data, asked, shaping, shaped.plan)
        planned.files[INPUTS_FILE] = self._artifacts.put_written(
            partial(write_arrays, arrays=timed)
        )
        planned.renamed["inputs"] = INPUTS_FILE
        if more and runs:
            planned.files[BATCHES_FILE] = data.packed(self._artifacts)
        planned.notes += tuple(data.notes)
        if asked.precision == "fp16":
            planned.notes += tuple(
                f"In '{batch}', '{name}' has finite values that a cast to fp16 makes infinite."
                for name, batch in data.beyond_fp16.items()
            )

    def _add_labels(self, planned: PlannedInputs, data: "DataSet", path: Path) -> LabelKind:
        if (key := (path, id(data))) not in self._labels:
            self._labels[key] = self._store_labels(data, path)
        planned.files[LABELS_FILE], kind, notes = self._labels[key]
        planned.renamed["labels"] = LABELS_FILE
        planned.notes += notes
        return kind

    def _store_labels(self, data: "DataSet", path: Path) -> tuple[str, LabelKind, tuple[str, ...]]:
        from trtq.shared.datasets.scorecard import label_kind
        from trtq.shared.formats.labels import read_labels, write_labels

        labels = read_labels(path, data.rows_by_file)
        if len(labels) != data.rows:
            raise BadInput(
                f"'{path}' holds {counted(len(labels), 'label')}, and the inputs have "
                f"{counted(data.rows, 'row')} in {counted(len(data.files), 'file')}.",
                "give one label for each row, in the order of the files",
            )
        kind = label_kind(labels)
        notes: tuple[str, ...] = ()
        if kind.largest is not None and labels.min() < 0:
            notes = ("Samples with a negative label are left out of top-1 and top-5 accuracy.",)
        return self._artifacts.put_written(partial(write_labels, labels=labels)), kind, notes

    def _add_own_metrics(self, planned: PlannedInputs) -> None:
        renamed = []
        for name, file in planned.options.own_metrics.items():
            stored = f"dataset/metrics/{name}.py"
            planned.files[stored] = self._artifacts.put(readable(file, "metric's file"))
            renamed.append(f"{stored}:{name}")
        if renamed:
            planned.renamed["metric"] = renamed
