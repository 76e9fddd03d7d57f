"""Imports onnx-ir without SymPy, which would add a third of a second to every conversion.

onnx-ir needs SymPy only for arithmetic on named dimensions. It gets a stand-in, which imports the
real one when that first happens.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _LateSympy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if sys.modules.get("sympy") is not self:
            return getattr(import_module("sympy"), name)
        if name.startswith("__"):
            raise AttributeError(name)
        # While it is imported, onnx-ir only puts some of SymPy's functions in a table.
        return lambda *arguments: getattr(self, name)(*arguments)


def import_onnx_ir() -> None:
    stand_in = _LateSympy("sympy")
    sys.modules.setdefault("sympy", stand_in)
    try:
        import onnx_ir  # noqa: F401
    finally:
        if sys.modules["sympy"] is stand_in:
            del sys.modules["sympy"]
