"""Names engines, and writes files: downloads, Triton repositories, reports and exports."""

import os
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, TextIO

from trtq.client.base import ClientBase
from trtq.client.outputs import check_output
from trtq.client.routes import route
from trtq.service import names, runs
from trtq.service.exports.repro import Repro, reproduce_by_id
from trtq.service.exports.tables import select_rows, write_rows
from trtq.service.exports.triton import describe_for_triton
from trtq.service.exports.triton_repository import write_repository
from trtq.shared.api.operations import Use
from trtq.shared.files import STDOUT, PathLike
from trtq.shared.formats.triton import TritonExport, TritonModel
from trtq.shared.model.access import Role
from trtq.shared.model.names import NameMove
from trtq.shared.values import Json
from trtq.storage.filters import EXPORT_FILTERS
from trtq.storage.views import VIEWS


def _start_of_an_export() -> str:
    """Names of columns, in CSV, Markdown or JSON. `label` alone is how a file of labels starts."""
    column = f"({'|'.join({name for view in VIEWS.values() for name in view})})"
    return rf'(?!label\n|\{{"label": \[)({column}(,{column})*\n|\| {column} \||\{{"{column}": )'


class ShippingMethods(ClientBase):
    @route("GET /names", Role.READ)
    def names(self) -> list[NameMove]:
        """The latest move of every name, which says what the name stands for."""
        return self.context.store.names.current()

    @route("GET /names/{name}", Role.READ)
    def name_history(self, name: str) -> list[NameMove]:
        """Every move of a name, the newest first."""
        return self.context.store.names.history(name)

    @route("POST /names/{name}", Role.SUBMIT)
    def set_name(self, name: str, id: str, *, give_to: str | None = None) -> NameMove:
        """Moves a name to the engines of an id or of another name, if their jobs succeeded.

        The name is then the caller's, or that of the token `give_to`.
        """
        return names.set_name(self.context, name, id, give_to)

    @route("POST /names/{name}/rollback", Role.SUBMIT)
    def rollback_name(self, name: str, *, to: int | None = None) -> NameMove:
        """Moves a name back to a version: by default, the one that its present version replaced."""
        return names.roll_back(self.context, name, to)

    @route("DELETE /names/{name}", Role.SUBMIT)
    def remove_name(self, name: str) -> NameMove:
        """Ends a name, so that gc may take its engines. Its history stays."""
        return self.context.store.names.remove(name, self.context.caller)

    @route("GET /runs/{id}/inputs", Role.READ)
    def input_hashes(self, id: str) -> list[str]:
        """The SHA-256 of each file that a run was given. No output replaces one of those."""
        records = self.context.store.records
        return records.input_hashes(records.find(id).run_id)

    @route("GET /runs/{id}/download", Role.READ, output=Use.OUTPUT)
    def download(self, id: str, output: PathLike, *, part: str = "engine") -> None:
        """Writes the engine, or: timing-cache, times, profile, layer-info, outputs, debug, network.

        `bundle` is the engine with its manifest and compiled kernels, for `trtq.runtime.load`.
        `onnx` is the graph that the runtime was given. Any external weights go to OUTPUT.data.
        An engine that a check has found wrong is written only as the part `wrong-engine`.
        A decision may have files of its own, which its method names.
        """
        runs.download(self.context, id, output, part)

    @route("GET /engines/{id}/triton", Role.READ)
    def triton_model(
        self, id: str, *, model_name: str | None = None, batching: bool | None = None
    ) -> TritonModel:
        """What `download_triton` would write: the configuration, the plans' hashes and the notes."""
        return describe_for_triton(self.context.store, id, model_name, batching)

    def download_triton(
        self,
        id: str,
        repository: PathLike,
        *,
        model_name: str | None = None,
        batching: bool | None = None,
        config: Literal["keep", "replace"] | None = None,
    ) -> TritonExport:
        """Adds an engine, or one for each kind of GPU, to a Triton repository as a new version.

        `batching` says whether the first axis is the batch, where the model does not show it.
        `config` says what to do with a config.pbtxt that is there and may not fit.
        """

        def fetch(digest: str, target: Path) -> None:
            if self.settings.server_url:
                self._remote.fetch(digest, target)
            else:
                self.context.store.artifacts.export(digest, target, "engine")

        model = self.triton_model(id, model_name=model_name, batching=batching)
        return write_repository(model, repository, fetch, config)

    @route("GET /runs/{id}/repro", Role.READ, output=Use.OUTPUT)
    def repro(self, id: str, *, output: PathLike | None = None) -> Repro:
        """The trtexec command for a job or run. `output` names a zip file for a bug report."""
        return reproduce_by_id(self.context.store, id, output)

    @route("GET /runs/{id}/report", Role.READ, output=Use.OUTPUT)
    def report(self, id: str, output: PathLike) -> Path:
        """Writes one self-contained HTML file about a run or a job."""
        from trtq.web.report import write_report

        return write_report(self.context.store, id, output)

    @route("GET /rows", Role.READ, filters=EXPORT_FILTERS)
    def rows(
        self,
        id: str | None = None,
        *,
        table: str = "jobs",
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        **filters: str | None,
    ) -> Iterator[Json]:
        """Streams the rows of `jobs`, `layers`, `outputs` or `metrics`, the oldest first.

        The filters are status, kind, model, gpu, toolchain, precision, runtime, worker, label, commit
        and tag.
        `since` and `until` bound when a job was created: a time, an ISO date, or an age like `7d`.
        """
        return select_rows(self.context.store, id, table, since, until, filters)

    def export(
        self,
        id: str | None = None,
        output: PathLike | TextIO | None = None,
        *,
        format: str | None = None,
        table: str = "jobs",
        columns: Sequence[str] | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        **filters: str | None,
    ) -> int:
        """Writes `rows` to a file, a stream or standard output, and returns how many.

        `format` is csv, jsonl or markdown. It defaults to what the file's suffix says, then to csv.
        """
        rows = self.rows(id, table=table, since=since, until=until, **filters)
        if isinstance(output, str | os.PathLike) and output != STDOUT:
            check_output(self, output, "export", id, _start_of_an_export())
            return write_rows(rows, table, Path(output), format, columns)
        stream = sys.stdout if output is None or isinstance(output, str) else output
        return write_rows(rows, table, stream, format, columns)
