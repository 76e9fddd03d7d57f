"""Spells a command that does again what a run did."""

import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.model.specs import Spec
from trtq.shared.options import DECLARATIONS, OutputOptions, ShapeOptions, declared, flag_of
from trtq.shared.options.spelling import config_text, flags_for
from trtq.shared.values import Json

# The store keeps these files under names of its own.
_PLACEHOLDERS = {"inputs": "INPUTS", "labels": "LABELS", "calibration_data": "CALIBRATION_DATA"}
_PLUGINS = ("plugins", "dynamic_plugins", "serialize_plugins")
_OF_THAT_RUN = ("commit", "tag", *dict(declared(OutputOptions)))


class Repetition(NamedTuple):
    command: str
    note: str = ""
    names_files: bool = True
    """False if it names only what is in the store."""


def without(options: Json, *names: str) -> Json:
    return {name: value for name, value in options.items() if name not in names}


def shape_options(spec: Spec) -> Json:
    """Options that give a job's range of shapes, also where it came from the batches of --inputs.

    The spec's own have the first batch as --shapes, which alone would fix the engine to that.
    """
    options = spec.options
    has_range = any(low != high for low, _, high in spec.profile.values())
    if not (has_range and options.inputs) or options.profiles or spec.engine_id:
        return options.given(ShapeOptions)
    found: Json = {
        f"{end}_shapes": {name: list(bounds[at]) for name, bounds in spec.profile.items()}
        for at, end in enumerate(("min", "opt", "max"))
    }
    formulas = {name: text for name, text in options.dim.items() if isinstance(text, str)}
    return found | ({"dim": formulas} if formulas else {})


def options_of(spec: Spec) -> Json:
    """Options that ask for a job again."""
    return without(spec.requested, "dim") | shape_options(spec)


def flags_of(options: Json) -> list[str]:
    options = {k: v for k, v in without(options, *_OF_THAT_RUN).items() if v is not None}
    options |= {name: word for name, word in _PLACEHOLDERS.items() if name in options}
    for name in options.keys() & {*_PLUGINS, "metric"}:
        options[name] = [PurePosixPath(path).name for path in options[name]]
    if "raw_inputs" in options:
        options["raw_inputs"] = dict.fromkeys(options["raw_inputs"], "FILE")
    return flags_for(options)


def config_for(options: Json, heading: str) -> str:
    """The text of a --config file. It cannot name files, which the store keeps under other names."""
    paths = [name for name in options if DECLARATIONS[name].path]
    reminders = [f"Give {flag_of(name)} too, as before." for name in paths]
    return config_text(without(options, *paths), [heading, *reminders])


def check_config_output(output: PathLike, start: str, writer: str) -> None:
    """A --config file is replaced only if its heading has this `start`. A user's holds more."""
    if (path := Path(output).expanduser()).is_file():
        heading = f"# {start}".encode()
        with readable(path, "file").open("rb") as file:
            if file.read(len(heading)) not in (heading, b""):
                raise BadInput(
                    f"'{output}' is in the way: -o would replace it, and no {writer} wrote it.",
                    f"give -o another name, such as {writer}.toml",
                )


def command(words: Sequence[str], options: Json, note: str = "") -> Repetition:
    return Repetition(shlex.join(["trtq", *words, *flags_of(options)]), note)


def command_on_stored(*words: str) -> Repetition:
    return Repetition(shlex.join(["trtq", *words]), names_files=False)


def on_any_toolchain(options: Json) -> Json:
    return options | {"on": without(options.get("on", {}), "toolchain")}
