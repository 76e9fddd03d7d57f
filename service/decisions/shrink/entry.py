"""A shrink's entry in the registry."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from trtq.service.context import Context
from trtq.service.decisions.failures import FailureEntry
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.shrink import SHRINK_BUILDS
from trtq.service.decisions.shrink.files import ShrunkPaths, write_shrunk
from trtq.service.decisions.shrink.plan import ShrinkPlan, propose
from trtq.service.decisions.shrink.result import Shrinking
from trtq.shared.files import PathLike
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec

_WORTH_A_BUG_REPORT = ("build_failed", "run_failed", "crashed")


class ShrinkEntry(FailureEntry[Shrinking]):
    plan, result = ShrinkPlan, Shrinking
    stands_for = "model that fails"
    parts = {"engine": write_shrunk}
    runs_cuts = True

    def jobs_of(self, run: Run, result: Shrinking) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.cell and job.kind != "cut"]

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        fits = (
            job.kind in ("build", "benchmark")
            and job.error
            and job.error.kind in _WORTH_A_BUG_REPORT
        )
        may_be_onnx = spec is None or (spec.model and not spec.model.function)
        return "find the nodes at fault" if fits and may_be_onnx else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, None, False, SHRINK_BUILDS, {}, patient=True)

    def checks_output(self, part: str, output: PathLike) -> bool:
        if part in self.parts:
            ShrunkPaths.beside(output).check()  # One shrink may replace the files of another.
        return part in self.parts

    def files_beside(self, output: PathLike, sent: Mapping[str, str]) -> dict[str, Path]:
        """A small model comes with its inputs, options and command, all named after it."""
        paths = ShrunkPaths.beside(output)
        if paths.model.suffix != ".onnx" or paths.script.name not in sent:
            return {}
        stem = re.escape(paths.model.stem)
        ours = rf"{stem}\.(inputs\.npz|toml|sh|files/\w+/[^/.][^/]*)|weights-[0-9a-f]{{8}}\.bin"
        names = [name for name in sent if re.fullmatch(ours, name)]
        paths.make_room(sent[name] for name in (paths.model.name, *names))
        return {name: paths.model.parent / name for name in names}
