"""Every option of a run, under the same name for flags, TOML and Python."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import parse_pairs
from trtq.shared.options.accuracy import AccuracyOptions
from trtq.shared.options.builder import BuilderFlags, BuilderSettings
from trtq.shared.options.declare import Group, Option
from trtq.shared.options.model import (
    NetworkOptions,
    ParserOptions,
    PrecisionOptions,
    RewriteOptions,
    ShapeOptions,
)
from trtq.shared.options.running import BenchmarkOptions, OutputOptions, QueueOptions, VerifyOptions
from trtq.shared.text import redact
from trtq.shared.values import Json

TENSORRT_GROUPS = (BuilderSettings, BuilderFlags, NetworkOptions, ParserOptions)
BUILD_GROUPS = (PrecisionOptions, RewriteOptions, *TENSORRT_GROUPS)


def declared(*groups: type[Group]) -> Iterator[tuple[str, Option]]:
    for group in groups or GROUPS:
        for name, field in group.model_fields.items():
            option = next(item for item in field.metadata if isinstance(item, Option))
            if group.sets_flags and not option.flag:
                option = replace(option, flag=name.upper())
            yield name, option


def flag_of(name: str) -> str:
    return DECLARATIONS[name].name or "--" + name.replace("_", "-")


def negated(flag: str) -> str:
    return f"--no-{flag[2:]}"


class Options(
    ShapeOptions,
    PrecisionOptions,
    RewriteOptions,
    VerifyOptions,
    AccuracyOptions,
    BenchmarkOptions,
    QueueOptions,
    OutputOptions,
    BuilderSettings,
    BuilderFlags,
    NetworkOptions,
    ParserOptions,
):
    NEED_A_GPU: ClassVar = (
        "profile_stream",
        "refit_identical",
        "refittable",
        "refittable_weights",
        "strip_weights",
    )
    """With these, not even TensorRT-RTX builds without a GPU."""

    @classmethod
    def of(cls, *layers: Mapping[str, Any], origin: str = "") -> Self:
        """Validates options as users give them. Later layers win; `origin` names their file."""
        values = layered(*layers)
        where = f" in {origin}" if origin else ""
        for key in values:
            if key not in DECLARATIONS:
                raise BadInput(
                    f"there is no option '{key}'{where}.{suggest(key, list(DECLARATIONS))}",
                    "trtq submit --help lists the options",
                )
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            key = str(problem["loc"][0])
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] != "value_error":
                part = f"'{problem['loc'][-1]}': " if problem["type"] == "extra_forbidden" else ""
                reason = f"{part}{reason[0].lower()}{reason[1:]} (got {problem['input']!r:.80})"
            usage = f"{flag_of(key)} {DECLARATIONS[key].metavar}".strip()
            subject = f"'{key}'{where}" if origin else flag_of(key)
            raise BadInput(
                redact(f"{subject}: {reason}."), f"{usage}: {DECLARATIONS[key].help}"
            ) from None

    def given(self, *groups: type[Group]) -> Json:
        """The options of `groups` that differ from their defaults, as JSON."""
        values = self.model_dump(mode="json", exclude_defaults=True)
        return {name: values[name] for name, _ in declared(*groups) if name in values}

    def replace(self, **changes: Any) -> Self:
        return self.of(self.given(), changes)

    @property
    def needs_weak_typing(self) -> bool:
        return any(option.weak and getattr(self, name) for name, option in DECLARATIONS.items())

    @property
    def takes_other_weights(self) -> bool:
        return bool(self.refittable or self.refit_individual or self.refittable_weights)

    @property
    def named_tensors(self) -> tuple[str, ...]:
        return self.mark_outputs + self.mark_shape_outputs + self.mark_debug

    @property
    def plugin_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.plugins + self.dynamic_plugins + self.serialize_plugins))

    @property
    def holds_host_code(self) -> bool:
        embeds_runtime = self.version_compatible and not self.exclude_lean_runtime
        return bool(self.serialize_plugins or embeds_runtime)


GROUPS: tuple[type[Group], ...] = Options.__bases__
DECLARATIONS = dict(declared())
# By group, so that a new option about checks or files needs trust until it is listed as harmless.
_GUARDED = {
    *dict(declared(VerifyOptions, AccuracyOptions, OutputOptions)),
    *(name for name, option in DECLARATIONS.items() if option.code or option.metavar == "URL"),
    "unmark_outputs",
    "ignore_cache_mismatch",
} - {"inputs", "raw_inputs", "seed", "labels"}
_ADD_A_CHECK = (("verify", True), ("verify_range", True))


def layered(*layers: Mapping[str, Any]) -> Json:
    """Later layers win. But `keep_fp32` adds up, so that naming one more node undoes no repair."""
    given = [(key.replace("-", "_"), value) for layer in layers for key, value in layer.items()]
    if len(lists := [value for key, value in given if key == "keep_fp32" and value]) > 1:
        nodes = (node for each in lists for node in Options.of({"keep_fp32": each}).keep_fp32)
        given.append(("keep_fp32", list(dict.fromkeys(nodes))))
    return dict(given)


def anchored(values: Mapping[str, Any], folder: Path) -> Json:
    """Options from a file, with its relative paths taken from the file's folder."""

    def anchor(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: anchor(path) for name, path in value.items()}
        if isinstance(value, list):
            return [anchor(path) for path in value]
        if not isinstance(value, str):
            return value
        return str(folder / Path(value.replace("\\", "/")).expanduser())

    result = {key.replace("-", "_"): value for key, value in values.items()}
    if isinstance(raw := result.get("raw_inputs"), str) and ":" in raw:
        result["raw_inputs"] = parse_pairs(raw)
    for key, value in result.items():
        if key in DECLARATIONS and DECLARATIONS[key].path:
            result[key] = anchor(value)
    return result


def needing_trust(options: Mapping[str, object]) -> list[str]:
    """The options that a file which nobody named, such as a checkout's trtq.toml, may not set.

    They write a file, run code, open a connection or may loosen a check.
    """
    return [n for n, value in options.items() if n in _GUARDED and (n, value) not in _ADD_A_CHECK]
