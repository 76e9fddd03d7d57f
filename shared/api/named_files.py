"""Finds every file that a request names: in its arguments, its options and its suite file.

The client walks a request to upload those files. The server walks it in the same way, to put its
own copy in the place of each name, so no name is ever looked up on the server's disk.
"""

import os
import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput
from trtq.shared.options import DECLARATIONS, Options, OutputOptions
from trtq.shared.values import Json

Visit = Callable[[str, Use], str]
"""Takes a name and what it is for, and returns the name to use."""

_ARRAY_FILES = (".npz", ".safetensors")


def refuse_url(url: str) -> BadInput:
    return BadInput(
        f"a request to a server cannot make it connect to '{url}'.",
        "run this on a host that has the store's own settings",
    )


def map_argument(use: Use, value: Any, visit: Visit) -> Any:
    if value is None:
        return None
    if use is Use.VARIED:
        return {
            name: [_map_varied(name, each, visit) for each in values]
            for name, values in value.items()
        }
    if isinstance(value, list | tuple):
        return [map_argument(use, each, visit) for each in value]
    if use is Use.OPTIONS:
        return map_options(value, visit)
    name = os.fspath(value)
    if use is Use.WEIGHTS:
        use = Use.FILE if name.lower().endswith(_ARRAY_FILES) else Use.MODEL
    return visit(name, use)


def map_options(given: Mapping[str, Any], visit: Visit, origin: str = "") -> Json:
    """Also checks the options, and gives each in the one spelling that JSON can carry."""
    values = Options.of(given, origin=origin).model_dump(mode="json", exclude_unset=True)
    for name, value in values.items():
        if use := _use_of(name):
            values[name] = _map_value(name, value, use, visit)
    return values


def _use_of(option: str) -> Use | None:
    declared = DECLARATIONS.get(option := option.replace("-", "_"))
    if declared is None or not (declared.path or declared.metavar == "URL"):
        return None
    if not declared.path:
        return Use.URL
    if declared.code:
        return Use.CODE
    if option in OutputOptions.model_fields:
        return Use.OUTPUT
    return Use.DATA if "DIR" in declared.metavar else Use.FILE


def _map_value(option: str, value: Any, use: Use, visit: Visit) -> Any:
    if isinstance(value, dict):
        return {key: _map_value(option, each, use, visit) for key, each in value.items()}
    if isinstance(value, list):
        return [_map_value(option, each, use, visit) for each in value]
    if not value:
        return value
    if option == "metric":
        file, _, function = value.rpartition(":")
        return f"{visit(file, use)}:{function}"
    if option == "timing_cache_file":
        visit(value, Use.FILE)  # It is read, if it exists, before it is written.
    return visit(value, use)


def _map_varied(option: str, value: Any, visit: Visit) -> Any:
    """Other values stay as they were written, since they label a sweep's configurations."""
    if value is None or not _use_of(option):
        return value
    return next(iter(map_options({option: value}, visit).values()))


def map_suite(table: Json, file: str, visit: Visit) -> Json:
    """What is not laid out as a suite stays as it is, for the suite's reader to refuse."""

    def from_its_folder(name: str, use: Use) -> str:
        if use is Use.URL:
            return visit(name, use)
        name = name.replace("\\", "/")
        path = name if name[:1] == "~" else posixpath.join(posixpath.dirname(file), name)
        return visit(path, use)

    def with_options(section: Json) -> Json:
        if not isinstance(options := section.get("options"), dict):
            return section
        naming = {key: value for key, value in options.items() if _use_of(key)}
        others = {key: value for key, value in options.items() if key not in naming}
        return section | {"options": others | map_options(naming, from_its_folder, f"'{file}'")}

    def model(entry: object) -> Json:
        section = with_options(entry if isinstance(entry, dict) else {"path": entry})
        if isinstance(path := section.get("path"), str) and path.strip():
            return section | {"path": from_its_folder(path.strip(), Use.MODEL)}
        return section

    if not isinstance(models := table.get("models"), list):
        return with_options(table)
    return with_options(table) | {"models": [model(entry) for entry in models]}


def python_file(model: str) -> tuple[str, str] | None:
    """Splits FILE.py:FUNCTION before its colon. None for any other model."""
    file, colon, function = model.rpartition(":")
    if file.endswith(".py") and "/" not in function:
        return file, colon + function
    return (model, "") if model.endswith(".py") else None
