"""Runs a user's metric: a function of each batch, or a class with `update` and `compute`."""

import importlib.util
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from trtq.shared.datasets.coverage import Unmeasurable


class UserMetric:
    def __init__(self, path: Path, name: str) -> None:
        """Runs none of the file's code until the first batch."""
        self._path, self._name = path, name
        self._update: Callable[..., Any] | None = None
        self._compute: Callable[[], Any] | None = None
        self._sum, self._rows = 0.0, 0

    def add(self, rows: int, **arguments: object) -> None:
        with self._running():
            update = self._update = self._update or self._load()
            parameters = inspect.signature(update).parameters
            takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            for name, value in arguments.items():
                needed = name in parameters and parameters[name].default is inspect.Parameter.empty
                if needed and value is None:
                    raise Unmeasurable(f"it takes '{name}', and this run has none")
            given = {n: v for n, v in arguments.items() if takes_all or n in parameters}
            result = update(**deepcopy(given))  # What it writes to them changes no other metric.
        if self._compute is None:
            self._sum, self._rows = self._sum + rows * _number(result), self._rows + rows

    def value(self) -> float:
        """A function's values are averaged, each weighted by its batch's rows."""
        if self._compute is None:
            return _number(self._sum / self._rows)
        with self._running():
            result = self._compute()
        return _number(result)

    def _load(self) -> Callable[..., Any]:
        spec = importlib.util.spec_from_file_location(f"trtq_metric_{self._name}", self._path)
        assert spec and spec.loader
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        function: Callable[..., Any] = getattr(module, self._name)
        if inspect.isclass(function):
            metric: Any = function()
            function, self._compute = metric.update, metric.compute
        return function

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except Unmeasurable:
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exception(error)
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            where = f" on line {lines[-1]}" if lines else ""
            raise Unmeasurable(f"it raised {type(error).__name__}{where}: {error!s:.200}") from None


def _number(result: Any) -> float:
    try:
        value = math.nan if isinstance(result, str | bytes) else float(result)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise Unmeasurable(f"it returned {result!r:.60}, which is not a finite number")
    return value
