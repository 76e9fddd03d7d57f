"""What TensorRT or ONNX Runtime objects to, as values by which one failure is told from another."""

import re
from collections.abc import Iterable

from trtq.shared.errors import JobFailure
from trtq.shared.text import printable
from trtq.shared.values import Value

_PLACE = re.compile(r"(?<![\w-])([\w-]{1,100}\.(?:cpp|cc|cu|hpp|h))(?:::\w+:)?:(\d+)")
_NOT_THE_CAUSE = re.compile(r"^Invalid Node - |catchCudaError")
_INTERNALS = re.compile(
    r"\s*In \S+ at /\S+?:\d+|\[\S+:\d+[^]]*\] ?|(\w+::\w+: )?Error Code \d+: "
    r"|MyelinCheckException: \S+: (CHECK\(\S*\) failed\. +(?=(?!In )[A-Z]))?"
    r"|Assertion failed: .*?(: |&& )(?=\S.* )|\s*Please set kENABLE.*|Plugin not found.*"
)
_TENSORRT_CODE = re.compile(r"Error Code (\d+)")
# ONNX Runtime's errors have a type, and say all else in one of these forms.
_ONNXRUNTIME_NODES = (
    r"while running (?P<op>\S+) node\. Name:'(?P<node>.*?)' Status Message",
    r"implementation for (?P<op>\S+?)\(-?\d+\) node with name '(?P<node>.*)'",
    r'In Node, \("(?P<node>.*?)", (?P<op>\S+),',
    r"Node \((?P<node>.*?)\) Op \((?P<op>\S+?)\)",
    r"of operator \((?P<op>\S+?)\) in node \((?P<node>.*)\)",
    r"Optype \((?P<op>\S+?)\).* in node \((?P<node>.*)\)",
    r"(?P<op>\w+)\(-?\d+\) is not a registered function",
)


class Complaint(Value):
    code: str
    """The library's own code for the error."""
    places: tuple[str, ...] = ()
    """The lines of its source that raised it, as `file.cpp:123`."""
    node: str | None = None
    op: str | None = None

    def describe(self) -> str:
        node = f"the {self.op} node" + f" '{self.node}'" * bool(self.node) if self.op else None
        return ", ".join(filter(None, [node, self.code, *self.places[:2]]))


class Refused(JobFailure):
    """A failure in which a library has said what it objects to."""

    def __init__(self, failure: JobFailure, complaints: Iterable[Complaint]) -> None:
        super().__init__(failure.kind, failure.message, failure.hint)
        self.complaints = tuple(dict.fromkeys(complaints))


def complaints_in(error: BaseException | None) -> tuple[Complaint, ...]:
    """An error's complaints: its own, or those of the failure that it explains."""
    while error and not isinstance(error, Refused):
        error = error.__context__
    return error.complaints if isinstance(error, Refused) else ()


def plainly(said: str) -> str:
    """TensorRT's words, without its source code, its call sites and its advice for other cases."""
    lines = (line for line in said.splitlines() if not _NOT_THE_CAUSE.search(line))
    text = _INTERNALS.sub("", " ".join(lines))
    if (wrapped := re.fullmatch(r"\s*(?:[A-Z][\w ]*) \((.*)\)\s*", text)) and "Error Code" in said:
        text = wrapped[1]
    return " ".join(text.split())


def places_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{file}:{line}" for file, line in _PLACE.findall(text)))


def from_tensorrt(logged: Iterable[str]) -> list[Complaint]:
    return [
        Complaint(code=f"error code {found[1]}", places=places_in(line))
        for line in logged
        if (found := _TENSORRT_CODE.search(line))
    ]


def from_onnxruntime(error: Exception) -> Complaint:
    text = printable(str(error)[:4000])
    found = next(filter(None, (re.search(form, text, re.S) for form in _ONNXRUNTIME_NODES)), None)
    named = {key: value or None for key, value in found.groupdict().items()} if found else {}
    return Complaint(code=type(error).__name__, places=places_in(text), **named)
