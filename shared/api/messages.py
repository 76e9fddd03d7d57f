"""What the server and the client say to each other, beyond the arguments and results of methods."""

from typing import Annotated, Generic, TypeVar

from pydantic import Field

from trtq.shared import errors
from trtq.shared.errors import Exit, TrtqError
from trtq.shared.text import lines, redact, shown
from trtq.shared.values import Value

MOST_BODY_BYTES = 32 << 20
MOST_FILES = 200_000
MOST_NESTING = 32
LONGEST_POLL_SECONDS = 20
IDEMPOTENCY_KEY = "Idempotency-Key"

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Result = TypeVar("Result")


class WrittenFile(Value):
    """Fetch it from /files/{sha256}."""

    sha256: Sha256
    bytes: int


class Reply(Value, Generic[Result]):
    result: Result
    messages: tuple[str, ...] = Field((), description="What the command would tell its user.")
    files: dict[str, WrittenFile] = Field(
        {}, description="What the command would write, by path from the output's folder."
    )
    log_position: int = Field(0, description="Where the log of this turn of a run begins.")


class Problem(Value):
    kind: str
    message: str
    hint: str | None
    exit_code: Exit

    @classmethod
    def of(cls, error: TrtqError) -> "Problem":
        message, hint = (redact(shown(text)) for text in (error.message, error.hint))
        return cls(kind=error.kind, message=message, hint=hint or None, exit_code=error.exit_code)

    def as_error(self) -> TrtqError:
        ours = (each for each in vars(errors).values() if isinstance(each, type))
        kind = next((each for each in ours if vars(each).get("kind") == self.kind), TrtqError)
        error: TrtqError = kind(as_lines(self.message), self.hint or "")
        error.kind, error.exit_code = self.kind, self.exit_code
        return error


class ErrorReply(Value):
    error: Problem
    messages: tuple[str, ...] = ()


def as_lines(text: str) -> str:
    """The server has spelled out every line break but its own."""
    return lines(*text.split("\n"))
