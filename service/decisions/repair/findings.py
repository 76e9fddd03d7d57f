"""Puts what a repair's jobs found into its decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtq.service.decisions.failures import problem_of
from trtq.service.decisions.repair.result import (
    CONFIG_START,
    KeptNode,
    Necessity,
    Repair,
    RepairTrial,
)
from trtq.service.decisions.repair.search import RepairSearch
from trtq.service.planning.requests import Request
from trtq.shared.formats.config_file import config_text
from trtq.shared.model.results import Job
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.survey import Survey
from trtq.shared.options import BUILD_GROUPS, DECLARATIONS, flag_of
from trtq.shared.text import counted

Tried = Mapping[frozenset[str], Sequence[Job]]
"""The jobs of each set of nodes that was kept."""


def passed(jobs: Sequence[Job]) -> bool | None:
    """Whether a cell's outputs are right. None if they were not checked, or it failed otherwise."""
    last = jobs[-1]
    verdict = last.accuracy.passed if last.accuracy else None
    return verdict if verdict is False or last.status == "succeeded" else None


def _median(jobs: Sequence[Job]) -> float | None:
    return jobs[-1].benchmark.median_ms if jobs[-1].benchmark else None


@dataclass(frozen=True)
class RepairFindings:
    run_id: str
    job_id: str
    request: Request
    fp32: Sequence[Job]
    narrow: Sequence[Job]

    def _repair(self, **found: Any) -> Repair:
        return Repair(
            id=self.run_id,
            job_id=self.job_id,
            model=self.request.name,
            precision=self.request.spec.converts_to or "",
            narrow_ms=_median(self.narrow),
            fp32_ms=_median(self.fp32),
            **found,
        )

    def fp32_fails(self, builds: int) -> Repair:
        reason = (
            f"The fp32 engine fails too, so keeping nodes in fp32 cannot help: "
            f"{problem_of(self.fp32)}"
        )
        accuracy = self.fp32[-1].accuracy
        wrong = not (accuracy and accuracy.failed_only_requirements)
        return self._repair(outcome="fp32_fails", reason=reason, shrinkable=wrong, builds=builds)

    def conclude(
        self, survey: Survey, search: RepairSearch, tried: Tried, notes: Sequence[str]
    ) -> Repair:
        best, builds = search.sets.best, search.sets.budget.spent
        trials = [
            RepairTrial(
                cell=jobs[0].cell, kept=len(nodes), passed=passed(jobs), problem=problem_of(jobs)
            )
            for nodes, jobs in tried.items()
        ]
        common = {"builds": builds, "trials": trials}
        left = [node for node in survey.nodes if node.name not in (best or ())]
        if best is None or not any(node.computes for node in left):
            return self._repair(**self._unrepaired(search, trials), **common, notes=notes)
        nodes, jobs = self._nodes(survey, search), tried[best]
        untested = sum(node.need == Necessity.UNTESTED for node in nodes)
        notes = [*notes, *self._notes_on_times(jobs)]
        if untested:
            why = (
                "Some engines could not be checked"
                if search.finished
                else "The search reached --max-builds"
            )
            notes.append(f"{why}, so {counted(untested, 'node')} may not be needed.")
        if any(node.heavy for node in survey.nodes) and not any(node.heavy for node in left):
            notes.append("Every product and convolution is in fp32, so expect little gain.")
        names = [node.name for node in nodes]
        return self._repair(
            outcome="repaired",
            reason=f"With {len(best):,} of its {counted(len(survey.nodes), 'narrow node')} kept in "
            f"fp32, the {self.request.spec.converts_to} engine passes.",
            keep_fp32=names,
            nodes=nodes,
            minimal=not untested,
            cell=jobs[0].cell,
            engine_id=jobs[-1].engine_id,
            repaired_ms=_median(jobs),
            config=self._config(names),
            notes=notes,
            **common,
        )

    def _unrepaired(self, search: RepairSearch, trials: Sequence[RepairTrial]) -> dict[str, str]:
        unchecked = [trial.problem for trial in trials if trial.passed is None]
        if passed(self.fp32) is None and search.sets.best is None:
            unchecked.append(problem_of(self.fp32))
        if search.finished and not unchecked:
            reason = "Nothing short of fp32 passes. Build in fp32, or loosen what is required."
            return {"outcome": "only_fp32", "reason": reason}
        why = f"Not every engine could be checked: {unchecked[0]}" if unchecked else ""
        builds = counted(search.sets.budget.spent, "build")
        reason = f"Nothing short of fp32 passed in {builds}. {why or '--max-builds allows more.'}"
        return {"outcome": "undecided", "reason": reason}

    def _nodes(self, survey: Survey, search: RepairSearch) -> list[KeptNode]:
        overflowing = {name for overflow in survey.overflows for name in overflow.nodes}
        own = [
            KeptNode(name=n, op=op, need=Necessity.REQUESTED) for n, op in survey.requested.items()
        ]
        return own + [
            KeptNode(
                name=node.name,
                op=node.op,
                need=search.need_of(node.name),
                peak=node.peak if node.name in overflowing else None,
                error=node.error or None,
            )
            for node in survey.nodes
            if node.name in (search.sets.best or ())
        ]

    def _notes_on_times(self, repaired: Sequence[Job]) -> Iterator[str]:
        precision = self.request.spec.precision
        cells = {"repaired": repaired, precision: self.narrow, "fp32": self.fp32}
        for name, jobs in cells.items():
            if (benchmark := jobs[-1].benchmark) is None:
                yield f"The {name} engine was not timed: {problem_of(jobs)}"
            elif benchmark.disturbed:
                yield f"The time of the {name} engine is in doubt: {benchmark.disturbed}."
        if len(workers := {jobs[-1].worker for jobs in cells.values() if jobs[-1].benchmark}) > 1:
            yield f"The times come from {len(workers)} workers. trtq compare --model times on one."
        if not RUNTIMES[self.request.spec.options.runtime].on_gpu:
            yield "These are times on a CPU, and say nothing of a GPU's."
        elif (ours := _median(repaired)) and (theirs := _median(self.fp32)) and ours >= theirs:
            yield "The repaired engine was no faster than the fp32 one."

    def _config(self, names: Sequence[str]) -> str:
        """The text of a --config file. It has only what decides the engine, and so suits any command."""
        options = self.request.spec.options.given(*BUILD_GROUPS) | {"keep_fp32": list(names)}
        paths = [name for name in options if DECLARATIONS[name].path]
        comments = [f"{CONFIG_START}{self.request.name} (trtq run {self.run_id[:8]})."]
        comments += [f"Give {flag_of(name)} too, as before." for name in paths]
        plain = {name: value for name, value in options.items() if name not in paths}
        return config_text(dict(sorted(plain.items(), key=lambda i: i[0] == "keep_fp32")), comments)
