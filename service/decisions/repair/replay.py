"""The course of a repair: a survey, the engines that its search asks for, and what they show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from trtq.service.decisions import reruns
from trtq.service.decisions.failures import problem_of
from trtq.service.decisions.plan import Unanswered
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.result import (
    CONFIG_START,
    KeptNode,
    Necessity,
    Repair,
    RepairTrial,
)
from trtq.service.decisions.repair.search import RepairSearch
from trtq.service.decisions.repetition import config_for, without
from trtq.service.decisions.reruns import with_options
from trtq.service.decisions.subsets import BuildBudget
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.shared.errors import JobFailure
from trtq.shared.model.results import Job
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Spec
from trtq.shared.model.survey import Survey
from trtq.shared.options import BUILD_GROUPS, PrecisionOptions
from trtq.shared.text import counted
from trtq.shared.values import Value, fingerprint

REFERENCE_BUILDS = 2
"""The FP32 engine and the one that failed count as builds too."""


class RepairTerms(Value):
    job_id: str
    """The benchmark that failed."""
    request: Request
    place: Place
    rtol: float | None
    """The tolerance that it failed, to which the FP32 engine is held too."""
    locating: Request | None
    """The same on one batch. None where only a requirement failed, so no tensor need be wrong."""
    max_builds: int = REPAIR_BUILDS
    width: int = 1

    @classmethod
    def of(cls, request: Request, place: Place, job: Job, one_batch: Spec | None = None) -> Self:
        """`job` is a benchmark of `request` that failed its check after a conversion.

        `one_batch` is the request on a batch that is wrong, if the timed one is not.
        """
        assert job.accuracy
        request = with_options(request, without=("reuse",), layer_times=False)
        narrowed = replace(request, spec=one_batch or reruns.on_the_timed_batch(request.spec))
        required = job.accuracy.required_outputs
        wrong = any(c.passed is False and c.name not in required for c in job.accuracy.outputs)
        return cls(
            job_id=job.id,
            request=request,
            place=place,
            rtol=job.accuracy.rtol,
            locating=reruns.only_verifying(narrowed, job) if wrong else None,
        )


class RepairReplay:
    def __init__(self, terms: RepairTerms, results: Results, prefix: str = "") -> None:
        """Within another decision, the names of its cells begin with `prefix`."""
        self._terms, self._results, self._prefix = terms, results, prefix
        self._spec = terms.request.spec
        self._budget = BuildBudget(terms.max_builds, terms.width)
        self._budget.take(REFERENCE_BUILDS)
        self._tried: dict[frozenset[str], Sequence[Job]] = {}
        self._survey = Survey(nodes=())
        self._fp32: Sequence[Job] = ()
        self._narrow: Sequence[Job] = ()

    def conclude(self) -> Repair:
        (surveyed, *_), self._fp32, self._narrow = self._first_cells()
        if (accuracy := self._fp32[-1].accuracy) and accuracy.passed is False:
            return self._repair(
                outcome="fp32_fails",
                reason="The fp32 engine fails too, so keeping nodes in fp32 cannot help: "
                f"{problem_of(self._fp32)}",
                shrinkable=not accuracy.failed_only_requirements,
            )
        if error := surveyed.error:
            message = f"the model's values could not be surveyed: {error.message}"
            raise JobFailure(error.kind, message, error.hint or "")
        self._survey = Survey.model_validate_json(self._results.file(surveyed.files["survey"]))
        mark = self._mark if self._terms.locating else None
        search = RepairSearch(self._survey, self._ask, mark, self._budget)
        search.run()
        best = search.sets.best
        if best is not None and any(n.computes and n.name not in best for n in self._survey.nodes):
            return self._repaired(search, best, surveyed.notes)
        return self._unrepaired(search, surveyed.notes)

    def _first_cells(self) -> list[Sequence[Job]]:
        """The jobs of the survey, of the FP32 engine, and of the engine that failed."""
        request, place, spec = self._terms.request, self._terms.place, self._spec
        names = [self._prefix + n for n in ("survey", "fp32", f"{spec.converts_to}, unchecked")]
        if self._results.cell(names[0]):
            return list(map(self._results.cell, names))
        uncalibrated = request.with_spec(files=without(spec.files, *spec.files_in("calibration/")))
        fp32 = with_options(uncalibrated, PrecisionOptions.model_fields, rtol=self._terms.rtol)
        # The check is off, since an engine that fails it is not timed.
        narrow = replace(request, spec=reruns.on_the_timed_batch(spec))
        narrow = with_options(
            narrow, without=("at", "verify_range", "verify_launches"), verify=False
        )
        jobs = [reruns.cpu_job("survey", request, place, names[0])]
        jobs += round_jobs(fp32, place, names[1]) + round_jobs(narrow, place, names[2])
        raise Unanswered(jobs, f"Surveying the values, and timing fp32 and {spec.converts_to}.")

    def _with_fp32(self, request: Request, nodes: frozenset[str]) -> Request:
        chosen = (node.name for node in self._survey.nodes if node.name in nodes)
        return with_options(request, keep_fp32=[*self._survey.requested, *chosen])

    def _ask(self, sets: Sequence[frozenset[str]]) -> list[bool | None]:
        jobs, sizes = [], []
        for nodes in sets:
            name = f"{self._prefix}keep {len(nodes)} ({fingerprint(sorted(nodes))[:8]})"
            self._tried[nodes] = self._results.cell(name)
            if not self._tried[nodes]:
                request = self._with_fp32(self._terms.request, nodes)
                jobs += round_jobs(request, self._terms.place, name)
                sizes.append(counted(len(nodes), "node"))
        if jobs:
            raise Unanswered(jobs, f"{self._progress()}: keeping {' and '.join(sizes)} in fp32.")
        return [_passed(self._tried[nodes]) for nodes in sets]

    def _mark(self, nodes: frozenset[str], marks: Sequence[str]) -> dict[str, bool | None]:
        assert self._terms.locating
        name = f"{self._prefix}locate ({fingerprint(sorted(nodes), marks)[:8]})"
        if not (jobs := self._results.cell(name)):
            request = reruns.marking(self._with_fp32(self._terms.locating, nodes), marks)
            message = f"{self._progress()}: checking {counted(len(marks), 'tensor')}."
            raise Unanswered(round_jobs(request, self._terms.place, name), message)
        checks = jobs[-1].accuracy.outputs if jobs[-1].accuracy else ()
        return {check.name: check.passed for check in checks if check.name in self._survey.tensors}

    def _progress(self) -> str:
        return f"Build {self._budget.spent} of at most {self._budget.builds}"

    def _repair(self, **found: Any) -> Repair:
        trials = [
            RepairTrial(
                cell=jobs[0].cell, kept=len(nodes), passed=_passed(jobs), problem=problem_of(jobs)
            )
            for nodes, jobs in self._tried.items()
        ]
        return Repair(
            id=self._results.run_id,
            job_id=self._terms.job_id,
            model=self._terms.request.name,
            precision=self._spec.converts_to or "",
            narrow_ms=_median(self._narrow),
            fp32_ms=_median(self._fp32),
            builds=self._budget.spent,
            trials=trials,
            **found,
        )

    def _unrepaired(self, search: RepairSearch, notes: Sequence[str]) -> Repair:
        unchecked = [problem_of(jobs) for jobs in self._tried.values() if _passed(jobs) is None]
        if _passed(self._fp32) is None and search.sets.best is None:
            unchecked.append(problem_of(self._fp32))
        if search.finished and not unchecked:
            reason = "Nothing short of fp32 passes. Build in fp32, or loosen what is required."
            return self._repair(outcome="only_fp32", reason=reason, notes=notes)
        why = f"Not every engine could be checked: {unchecked[0]}" if unchecked else ""
        builds = counted(self._budget.spent, "build")
        reason = f"Nothing short of fp32 passed in {builds}. {why or '--max-builds allows more.'}"
        return self._repair(outcome="undecided", reason=reason, notes=notes)

    def _repaired(self, search: RepairSearch, best: frozenset[str], notes: Sequence[str]) -> Repair:
        narrow, nodes, jobs = self._survey.nodes, self._nodes(search, best), self._tried[best]
        notes = [*notes, *self._notes_on_times(jobs)]
        if untested := sum(node.need == Necessity.UNTESTED for node in nodes):
            why = "Some engines could not be checked" if search.finished else "The builds ran out"
            notes.append(f"{why}, so {counted(untested, 'node')} may not be needed.")
        if (heavy := {node.name for node in narrow if node.heavy}) and heavy <= best:
            notes.append("Every product and convolution is in fp32, so expect little gain.")
        names = [node.name for node in nodes]
        return self._repair(
            outcome="repaired",
            reason=f"With {len(best):,} of its {counted(len(narrow), 'narrow node')} kept in "
            f"fp32, the {self._spec.converts_to} engine passes.",
            keep_fp32=names,
            nodes=nodes,
            minimal=not untested,
            cell=jobs[0].cell,
            engine_id=jobs[-1].engine_id,
            repaired_ms=_median(jobs),
            config=self._config(names),
            notes=notes,
        )

    def _nodes(self, search: RepairSearch, best: frozenset[str]) -> list[KeptNode]:
        survey = self._survey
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
            if node.name in best
        ]

    def _notes_on_times(self, repaired: Sequence[Job]) -> Iterator[str]:
        cells = {"repaired": repaired, self._spec.precision: self._narrow, "fp32": self._fp32}
        for name, jobs in cells.items():
            if (benchmark := jobs[-1].benchmark) is None:
                yield f"The {name} engine was not timed: {problem_of(jobs)}"
            elif benchmark.disturbed:
                yield f"The time of the {name} engine is in doubt: {benchmark.disturbed}."
        if len(workers := {jobs[-1].worker for jobs in cells.values() if jobs[-1].benchmark}) > 1:
            yield f"The times come from {len(workers)} workers. trtq compare --model times on one."
        if not RUNTIMES[self._spec.options.runtime].on_gpu:
            yield "These are times on a CPU, and say nothing of a GPU's."
        elif (ours := _median(repaired)) and (theirs := _median(self._fp32)) and ours >= theirs:
            yield "The repaired engine was no faster than the fp32 one."

    def _config(self, names: Sequence[str]) -> str:
        """The text of a --config file. It has only what decides the engine, and so suits any command."""
        options = self._spec.options.given(*BUILD_GROUPS)
        heading = f"{CONFIG_START}{self._terms.request.name} (trtq run {self._results.run_id[:8]})."
        return config_for(without(options, "keep_fp32") | {"keep_fp32": list(names)}, heading)


def _passed(jobs: Sequence[Job]) -> bool | None:
    """Whether a cell's outputs are right. None if they were not checked, or it failed otherwise."""
    last = jobs[-1]
    verdict = last.accuracy.passed if last.accuracy else None
    return verdict if verdict is False or last.status == "succeeded" else None


def _median(jobs: Sequence[Job]) -> float | None:
    return jobs[-1].benchmark.median_ms if jobs[-1].benchmark else None
