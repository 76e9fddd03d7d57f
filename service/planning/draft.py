"""A job's spec while it is planned: each step of the planning adds its files and its notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trtq.shared.errors import BadInput
from trtq.shared.files import check_writable, readable
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.results import Engine
from trtq.shared.model.specs import Files, Kind, Model, Spec
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.options import BUILD_GROUPS, Options, OutputOptions
from trtq.shared.text import printable
from trtq.shared.values import Json


@dataclass(frozen=True)
class Shaping:
    """How one request turns its options into shapes."""

    inputs: tuple[Tensor, ...]
    plan: Callable[[Options], ShapePlan]
    built: ShapePlan | None = None
    """The plan of an engine that exists already, whose ranges cannot change."""
    resize: bool = False
    """A sweep or a suite chooses the batch size, so the rows of one file are fitted to it too."""


@dataclass
class SpecDraft:
    options: Options
    plan: ShapePlan | None = None
    files: Files = field(default_factory=dict)
    originals: tuple[str, ...] = ()
    renamed: Json = field(default_factory=dict)
    """The new values of the options that named paths on the client."""
    notes: tuple[str, ...] = ()

    def spec(self, kind: Kind, model: Model | None, engine: Engine | None = None) -> Spec:
        """A job on a stored `engine` also has the options and files that it was built with."""
        requested, files = self.options.given() | self.renamed, self.files
        if engine:
            built = engine.spec.options
            inherited = built.given(*BUILD_GROUPS)
            if inherited.pop("strip_weights", None) and not built.takes_other_weights:
                inherited["refit_identical"] = True
            requested = inherited | requested
            files = engine.spec.files_in("plugins/", "calibration/") | files
        return Spec(
            kind=kind,
            requested=requested,
            model=model,
            plan=self.plan,
            files=files,
            originals=self.originals,
            engine_id=engine.id if engine else None,
        )


def attach_files(
    draft: SpecDraft, put: Callable[[Path], str], inputs: Sequence[Tensor], calibrate: bool
) -> None:
    """`put` stores a file, and returns its hash."""
    options, renamed = draft.options, draft.renamed

    def attach(name: str, path: Path) -> str:
        if draft.files.setdefault(name, put(path)) != put(path):
            raise BadInput(f"two different files are named '{path.name}'.", "rename one")
        return name

    for name in OutputOptions.model_fields:
        if target := getattr(options, name):
            renamed[name] = printable(check_writable(target).name)
    if options.raw_inputs:
        renamed["raw_inputs"] = {
            name: attach(f"inputs/{index}.bin", _raw_input(name, file, inputs, draft.plan))
            for index, (name, file) in enumerate(options.raw_inputs.items())
        }
    for option in ("plugins", "dynamic_plugins", "serialize_plugins"):
        if paths := [readable(file, "plugin") for file in getattr(options, option)]:
            renamed[option] = [attach(f"plugins/{printable(p.name)}", p) for p in paths]
    for name, file in options.own_metrics.items():
        stored = attach(f"dataset/metrics/{name}.py", readable(file, "metric's file"))
        renamed.setdefault("metric", []).append(f"{stored}:{name}")
    if options.timing_cache_file and Path(options.timing_cache_file).expanduser().exists():
        attach("caches/timing", readable(options.timing_cache_file, "timing cache"))
    if options.calibration_data:
        renamed["calibration_data"] = "calibration"
        for index, path in enumerate(_batches(options, inputs) if calibrate else ()):
            attach(f"calibration/{index:06}", path)


def _raw_input(name: str, file: str, inputs: Sequence[Tensor], plan: ShapePlan | None) -> Path:
    path = readable(file, f"file for input '{name}'")
    if plan:
        from trtq.shared.formats.arrays import check_raw_size

        tensor = next((tensor for tensor in inputs if tensor.name == name), None)
        if tensor is None or tensor.holds_shape:
            raise BadInput(
                f"--raw-inputs names '{name}', which is not an input that takes data.",
                f"one of {describe(t for t in inputs if not t.holds_shape)}",
            )
        check_raw_size(path.stat().st_size, tensor, plan.shapes[name])
    return path


def _batches(options: Options, inputs: Sequence[Tensor]) -> list[Path]:
    from trtq.shared.formats.arrays import read_batch
    from trtq.shared.formats.batches import ARRAY_SUFFIXES, list_batches

    root = Path(options.calibration_data or "").expanduser()
    paths = [root] if root.is_file() else []
    if root.is_dir():
        labels = Path(options.labels).expanduser() if options.labels else None
        names, _ = list_batches(root, labels)
        paths = [root / name for name in names]
    batches = [readable(p, "calibration file") for p in paths if p.suffix.lower() in ARRAY_SUFFIXES]
    if not batches:
        raise BadInput(
            f"there is no calibration data in '{options.calibration_data}'.",
            "fill a folder with .npz files, each holding one batch of every input",
        )
    for path in batches:
        read_batch(path, inputs, str(path))
    return batches
