"""Reads a suite's TOML file, and expands it into cells."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from trtq.service.rounds.stopping import LARGEST_BUDGET
from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import PathLike, read_toml
from trtq.shared.model.decisions import BESIDE
from trtq.shared.options import DECLARATIONS, Options, anchored, layered
from trtq.shared.stats.policy import THRESHOLD, parse_threshold
from trtq.shared.text import printable
from trtq.shared.values import Json

MOST_CELLS = 20_000

_AXES = ("shapes", "precisions", "toolchains", "gpus")
_ROUNDS = Annotated[int, Field(ge=1, le=LARGEST_BUDGET)]
# For each key that holds one value: its type, and an example.
_VALUES: dict[str, tuple[Any, str]] = {
    "threshold": (Annotated[float, BeforeValidator(parse_threshold)], '"2%"'),
    "rounds": (_ROUNDS, "10"),
    "min_rounds": (_ROUNDS, "3"),
    "ignore_outputs": (bool, "true"),
    "rebuild": (bool, "true"),
}
_SHARED = (*_AXES, *_VALUES, "baseline_toolchain", "options")
_TOP = ("name", "project", "models", *_SHARED)
_MODEL = ("path", "name", *_SHARED)


@dataclass(frozen=True)
class SuiteCell:
    name: str
    key: str
    """Its model's place in the file, for messages."""
    model: str
    options: Json
    threshold: float
    ignore_outputs: bool
    against: str | None
    """The cell of the same run that it is judged against, instead of a stored baseline."""
    min_rounds: int = 1
    rebuild: bool = False


@dataclass(frozen=True)
class Suite:
    name: str
    cells: tuple[SuiteCell, ...]
    project: str | None = None
    """Only where the file states it."""


def read_suite(file: PathLike, overrides: Mapping[str, Any] | None = None) -> Suite:
    """`overrides` are options that win over the file's, for every cell."""
    return _Reader(Path(file).expanduser(), dict(overrides or {})).suite(read_toml(file))


@dataclass(frozen=True)
class _Reader:
    path: Path
    overrides: Json

    def refuse(self, key: str, problem: str, hint: str) -> NoReturn:
        raise BadInput(f"'{key}' in '{self.path}' {problem}", hint)

    def suite(self, table: Json) -> Suite:
        shared = self.settings(table, _TOP, "")
        models = table.get("models")
        if not models or not isinstance(models, list):
            self.refuse("models", "must list at least one model.", '[[models]] path = "model.onnx"')
        cells: dict[str, SuiteCell] = {}
        for number, entry in enumerate(models, 1):
            for cell in self.cells(f"models[{number}]", entry, shared):
                # The rounds of a cell's baseline are a cell too.
                if cells.keys() & {cell.name, cell.name + BESIDE, cell.name.removesuffix(BESIDE)}:
                    problem = f"gives a second cell named '{cell.name.removesuffix(BESIDE)}'."
                    self.refuse(cell.key, problem, "give the model its own name, or drop a repeat")
                cells[cell.name] = cell
                if len(cells) > MOST_CELLS:
                    self.refuse(cell.key, f"takes it past {MOST_CELLS:,} cells.", "split the suite")
        name = self.overrides.get("label") or table.get("name", self.path.stem)
        project = self.text("project", table["project"]) if "project" in table else None
        return Suite(self.text("name", name), tuple(cells.values()), project)

    def text(self, key: str, value: object) -> str:
        if not isinstance(value, str) or not value.strip():
            # As a number, the toolchain 1.10 would be read as 1.1.
            self.refuse(key, f"must be text, not {value!r:.60}.", "put a value in quotes")
        return printable(value.strip())

    def settings(self, table: Json, allowed: tuple[str, ...], prefix: str) -> Json:
        """Checks the keys of the file's top or of one model, and returns those that both may have."""
        found: Json = {}
        for written, value in table.items():
            name, key = written.replace("-", "_"), prefix + written
            if name not in allowed:
                self.unknown(key, name, allowed)
            elif name in _AXES:
                found[name] = self.axis(key, name, value)
            elif name == "options":
                found[name] = self.options(key, value)
            elif name == "baseline_toolchain":
                found[name] = self.text(key, value)
            elif name in _VALUES:
                kind, example = _VALUES[name]
                try:
                    found[name] = TypeAdapter(kind).validate_python(value, strict=True)
                except ValidationError as invalid:
                    problem = invalid.errors()[0]["msg"].removeprefix("Value error, ")
                    self.refuse(key, f"is wrong: {problem}.", f"{name} = {example}")
        if "rounds" in found:
            found["options"] = found.get("options", {}) | {"rounds": found.pop("rounds")}
        return found

    def unknown(self, key: str, name: str, allowed: tuple[str, ...]) -> NoReturn:
        if "webhook" in name:
            self.refuse(key, "would keep a secret in a file.", "set TRTQ_WEBHOOK_URL instead")
        near = suggest(name, list(allowed))
        if name in DECLARATIONS and not near:
            self.refuse(key, "is an option.", "move it under [options] or [models.options]")
        self.refuse(key, f"is not a key of a suite.{near}", f"one of {', '.join(allowed)}")

    def options(self, key: str, value: object) -> Json:
        if not isinstance(value, dict):
            self.refuse(key, "must be a table.", "start it with a line [options]")
        values = anchored(value, self.path.parent)
        if misplaced := sorted(values.keys() & set(_TOP) - DECLARATIONS.keys()):
            self.refuse(f"{key}.{misplaced[0]}", "is not an option.", "move it above [options]")
        Options.of(values, origin=f"'{key}' of '{self.path}'")
        return values

    def axis(self, key: str, name: str, value: object) -> list[tuple[str, Json]]:
        """Each value's label, and the options that it stands for."""
        items = value if isinstance(value, list) else [value]
        if not items:
            self.refuse(key, "is empty.", "list a value, or leave the key out")
        found = []
        for item in items:
            if name == "shapes" and isinstance(item, dict):
                item = ",".join(f"{dimension}={size}" for dimension, size in item.items())
            label = self.text(key, item)
            options: Json = {"on": {name[:-1]: label}}
            if name == "shapes":
                options = {"dim" if re.search(r"=[\s\d:]+$", label) else "shapes": label}
            elif name == "precisions":
                options = {"precision": label}
            checked = Options.of(options, origin=f"'{key}' of '{self.path}'")
            found.append((checked.precision or label, checked.given()))
        return found

    def refuse_overridden_axes(self, settings: Json) -> None:
        given = Options.of(self.overrides).given()
        for axis in _AXES:
            for _, options in settings.get(axis, ()):
                for name in options.keys() & given.keys():
                    if not isinstance(given[name], dict) or given[name].keys() & options[name]:
                        self.refuse(axis, f"and --{name} were both given.", "leave out one of them")

    def cells(self, key: str, entry: object, shared: Json) -> Iterator[SuiteCell]:
        table = entry if isinstance(entry, dict) else {"path": entry}
        own = self.settings(table, _MODEL, f"{key}.")
        if "path" not in table:
            self.refuse(key, "has no path.", 'path = "model.onnx"')
        written = self.text(f"{key}.path", table["path"]).replace("\\", "/")
        model = self.path.parent / Path(written).expanduser()
        name = self.text(f"{key}.name", table.get("name", model.name.removesuffix(".onnx")))
        settings = shared | own
        layers = [shared.get("options", {}), own.get("options", {}), self.overrides]
        common = _merged([Options.of(layer).model_dump(exclude_unset=True) for layer in layers])
        self.refuse_overridden_axes(settings)
        reference = settings.get("baseline_toolchain")
        if reference and reference not in dict(settings.get("toolchains", ())):
            self.refuse("baseline_toolchain", f"is not in the toolchains of {key}.", "add it")
        suffix = "onnxruntime" if common.get("runtime") == "onnxruntime" else ""
        for values in product(*(settings.get(axis, [("", {})]) for axis in _AXES)):
            shape, precision, toolchain, gpu = (label for label, _ in values)
            against = _joined(name, shape, precision, reference or toolchain, gpu, suffix)
            yield SuiteCell(
                name=_joined(name, shape, precision, toolchain, gpu, suffix),
                key=key,
                model=str(model),
                options=_merged([common, *(options for _, options in values)]),
                threshold=settings.get("threshold", THRESHOLD),
                ignore_outputs=settings.get("ignore_outputs", False),
                against=against if reference and toolchain != reference else None,
                min_rounds=settings.get("min_rounds", 1),
                rebuild=settings.get("rebuild", False),
            )


def _joined(*labels: str) -> str:
    return " / ".join(filter(None, labels))


def _merged(layers: list[Json]) -> Json:
    """Later layers win, and tables such as `on` and `dim` are joined key by key."""
    merged: Json = {}
    for layer in layers:
        tables = {
            name: merged[name] | value
            for name, value in layer.items()
            if isinstance(value, dict) and isinstance(merged.get(name), dict)
        }
        merged = layered(merged, layer | tables)
    return merged
