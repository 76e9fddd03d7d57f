"""One way to load and talk to TensorRT 10, TensorRT 11 and TensorRT-RTX."""

import ctypes
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trtq.runtime.library import Library, create
from trtq.shared.errors import JobFailure, suggest
from trtq.shared.formats.trtexec_names import member_for
from trtq.shared.model.compatibility import refuses_gpu
from trtq.shared.model.protocol import TextEvent
from trtq.shared.options import DECLARATIONS, flag_of
from trtq.shared.options.declare import member_name
from trtq.shared.text import quoted
from trtq.workers.runner.tensorrt.loading import import_toolchain
from trtq.workers.runner.work import Work

_FAMILY_NAMES = {"10": "TensorRT 10", "11": "TensorRT 11", "rtx": "TensorRT-RTX"}


class TensorRT(Library):
    def __init__(self, work: Work) -> None:
        assert work.task.toolchain
        self.work = work
        self.warnings: list[str] = []
        warnings.simplefilter("ignore", DeprecationWarning)
        trt = import_toolchain(work.task.toolchain, on_gpu=bool(work.task.gpu))
        super().__init__(trt, work.task.toolchain)

    def heard(self, severity: str, message: str) -> None:
        super().heard(severity, message)
        if severity == "WARNING":
            self.warnings.append(message.strip())
        if severity != "VERBOSE" or self.work.options.verbose:
            self.work.channel.send(TextEvent(event="log", text=f"[{severity[0]}] {message}"))

    def rejection(self, what: str) -> JobFailure:
        if obstacle := refuses_gpu(self.toolchain, self.work.task.gpu):
            return self.failure("engine_rejected", f"{what}, as {obstacle.cause}", obstacle.hint)
        hint = (
            "use the TensorRT version and GPU that it was built for (--on toolchain=VERSION); "
            "an engine with host code needs a worker started with --allow-code"
        )
        return self.failure("engine_rejected", what, hint)

    def new_builder(self) -> Any:
        return create(self.trt.Builder, self.logger, self.errors)

    def new_runtime(self, allow_code: bool) -> Any:
        """An engine runs on the DLA core of the runtime that loads it, whichever it was built on."""
        runtime = super().new_runtime(allow_code)
        if (core := self.work.options.dla_core) is not None:
            with self.applying("dla_core"):
                runtime.DLA_core = core
        return runtime

    def refuse(self, option: str, reason: str, hint: str = "") -> JobFailure:
        return JobFailure(
            "unsupported_option",
            f"{flag_of(option)} is refused on {self.toolchain.name}: {reason.rstrip('.')}.",
            hint or "leave it out, or choose another TensorRT with --on toolchain=VERSION",
        )

    def refuse_foreign_options(self) -> None:
        """Names them all at once, since a line from trtexec may hold many."""
        given = {name: DECLARATIONS[name].only for name in self.work.options.given()}
        foreign = {
            name: " and ".join(_FAMILY_NAMES[family] for family in only)
            for name, only in given.items()
            if self.toolchain.family not in only
        }
        if foreign:
            first, *rest = foreign
            others = "".join(f", and {flag_of(name)} only on {foreign[name]}" for name in rest)
            raise self.refuse(first, f"it has an effect only on {foreign[first]}{others}")

    @contextmanager
    def applying(self, option: str) -> Iterator[None]:
        """Refuses the option by name if TensorRT lacks it, or rejects it with just a log line."""
        before = len(self.errors)
        try:
            yield
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            reason = (*self.errors[before:], str(error))[0]
            raise self.refuse(option, reason.partition("\n")[0]) from None
        if self.errors[before:]:
            raise self.refuse(option, self.errors[before])

    def member(self, enum: str, name: str) -> Any:
        """Finds a member by name, because the numbers behind the names change between versions."""
        members = getattr(self.trt, enum).__members__
        wanted = member_name(member_for(enum, name) or name)
        for member, value in members.items():
            if member_name(member) in (wanted, f"sm{wanted}"):
                return value
        raise ValueError(
            f"its {enum} has no '{name}', only {quoted(members, 40)}.{suggest(name, list(members))}"
        )

    def names_in(self, enum: str, mask: int) -> list[str]:
        members = getattr(self.trt, enum).__members__
        return [name for name, value in members.items() if mask >> int(value) & 1]

    def load_plugins(self, owner: Any) -> None:
        super().load_plugins(owner)
        options = self.work.options
        for path in options.plugins:
            try:
                ctypes.CDLL(str(self.work.folder / path), ctypes.RTLD_GLOBAL)  # Never unloaded.
            except OSError as error:
                raise JobFailure(
                    "bad_input", f"a plugin does not load: {error}.", "build it for this worker"
                ) from None
        # An engine that holds a serialized plugin loads that itself.
        embedded = () if isinstance(owner, self.trt.Builder) else options.serialize_plugins
        for path in dict.fromkeys(options.dynamic_plugins + options.serialize_plugins):
            file = str(self.work.folder / path)
            if path not in embedded and not owner.get_plugin_registry().load_library(file):
                raise self.failure("bad_input", f"the plugin '{path}' does not load", "rebuild it")
