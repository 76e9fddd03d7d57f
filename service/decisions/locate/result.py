"""What `locate` concludes: the tensors that it checked, and the first wrong one."""

from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.values import Value

_TENSORS_AROUND = 3


class TensorCheck(Value):
    tensor: str
    node: str
    op: str
    passed: bool
    problem: str | None = None
    relative_error: float | None = None


class Location(Decision):
    kind: Literal["locate"] = "locate"
    id: str
    job_id: str
    """The benchmark that was examined."""
    model: str
    first: TensorCheck | None = None
    """The first tensor, in the graph's order, that departs from ONNX Runtime's."""
    tensors: tuple[TensorCheck, ...] = ()
    """All that were checked, in the graph's order."""
    conclusive: bool = True
    reason: str

    @property
    def near_first(self) -> tuple[TensorCheck, ...]:
        """The first wrong tensor, with a few before and after it."""
        if not self.first:
            return ()
        index = self.tensors.index(self.first)
        return self.tensors[max(index - _TENSORS_AROUND, 0) : index + _TENSORS_AROUND + 1]

    @property
    def exit_code(self) -> Exit:
        if self.first:
            return Exit.REGRESSION
        return Exit.OK if self.conclusive else Exit.UNDECIDED

    @property
    def headline(self) -> str:
        return "located" if self.first else super().headline
