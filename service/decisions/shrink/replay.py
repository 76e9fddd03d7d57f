"""The course of a shrink: the whole model again, the search, anonymizing, and the files."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

from trtq.service.decisions import reruns
from trtq.service.decisions.failures import problem_of
from trtq.service.decisions.plan import Unanswered
from trtq.service.decisions.shrink import symptoms
from trtq.service.decisions.shrink.findings import TriedCut, bug_report
from trtq.service.decisions.shrink.result import Shrinking, ShrinkTrial, ShrunkNode, Symptom
from trtq.service.decisions.shrink.search import shrink
from trtq.service.decisions.subsets import BuildBudget, OutOfBuilds, SubsetSearch
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.shared.errors import JobFailure
from trtq.shared.model.cut_models import CutModel, GraphNode, leading_to
from trtq.shared.model.cuts import Cut, Secret
from trtq.shared.model.results import Job
from trtq.shared.model.specs import Spec
from trtq.shared.text import counted, quoted
from trtq.shared.values import Value, fingerprint
from trtq.storage.queue import NewJob

_SECRETS: dict[Secret, str] = {
    "names": "your names, operators or plugins",
    "weights": "your weights, constants or attributes",
    "inputs": "your inputs",
}
_REWRITTEN = (
    "Before it tries a model, shrink gives each node a name of its own, inlines functions, makes "
    "sparse tensors dense and drops the stated types of inner tensors. If the original fails every "
    "time, look for its fault there."
)


def reserved_builds(anonymize: bool) -> int:
    return (1 + len(_SECRETS)) * anonymize


class ShrinkTerms(Value):
    job_id: str
    symptom: Symptom
    """As that job recorded it."""
    other_subjects: tuple[str, ...] = ()
    request: Request
    place: Place
    anonymize: bool
    max_builds: int
    width: int = 1


class ShrinkReplay:
    def __init__(self, terms: ShrinkTerms, results: Results) -> None:
        self._terms, self._results = terms, results
        self._budget = BuildBudget(terms.max_builds - reserved_builds(terms.anonymize), terms.width)
        self._tried: dict[Cut, TriedCut] = {}
        self._graph: Sequence[GraphNode] = ()
        self._symptom = terms.symptom
        self._outputs: Container[str] = {terms.symptom.output or ""}
        """The tensors in which a wrong value counts as the fault that was asked about."""

    def conclude(self) -> Shrinking:
        self._budget.take(1)
        if not self._fails_again(whole := self._try([Cut()])[0]):
            found = problem_of(whole.jobs) if whole.jobs[-1].status != "succeeded" else None
            reason = f"The failure did not happen again: {self._symptom.describe()}. " + (
                f"This time: {found}" if found else "This time the whole model passed."
            )
            return self._shrinking(reason=reason, notes=[_REWRITTEN] * (not self._symptom.output))
        best, minimal = self._search()
        nodes = self._graph if best.nodes is None else [self._graph[at] for at in best.nodes]
        size = f"{len(nodes):,} of {counted(len(self._graph), 'node')} "
        size += "fails" if len(nodes) == 1 else "fail"
        final = best.model_copy(update={"hidden": tuple(_SECRETS) * self._terms.anonymize})
        if final.hidden and not self._ask([final])[0]:
            return self._not_anonymous(best, size)
        tried, notes = self._tried[final], []
        if not minimal:
            notes.append("Some nodes may not be needed: the builds ran out, or a cut is untried.")
        if others := self._terms.other_subjects:
            notes.append(f"The job also failed at {quoted(others, 4)}. --about NAME follows one.")
        return self._shrinking(
            reason=f"{size} in the same way: {self._symptom.describe()}.",
            nodes=[ShrunkNode(name=node.name, op=node.op) for node in nodes],
            minimal=minimal,
            cell=tried.cutting.cell,
            problem=problem_of(tried.jobs),
            anonymized=final.hidden or None,
            **bug_report(tried, self._converting(tried), notes),
        )

    def _shrinking(self, **found: Any) -> Shrinking:
        trials = [
            ShrinkTrial(
                cell=tried.cutting.cell,
                nodes=len(self._graph if cut.nodes is None else cut.nodes),
                same=self._fails_alike(tried),
                problem=problem_of([tried.cutting, *tried.jobs]),
            )
            for cut, tried in self._tried.items()
        ]
        return Shrinking(
            id=self._results.run_id,
            job_id=self._terms.job_id,
            model=self._terms.request.name,
            symptom=self._symptom,
            original_nodes=len(self._graph),
            builds=sum(bool(tried.jobs) for tried in self._tried.values()),
            trials=trials,
            **found,
        )

    def _fails_again(self, whole: TriedCut) -> bool:
        """From here on the symptom is that of this run, which has all that can be compared."""
        if whole.made is None or symptoms.says_nothing(whole.jobs):
            error = next(job.error for job in (whole.cutting, *whole.jobs) if job.error)
            message = f"the whole model could not be tried again: {error.message}"
            raise JobFailure(error.kind, message, error.hint or "")
        self._graph = whole.made.graph
        names = {node.name for node in self._graph}
        asked = symptoms.among_nodes(self._symptom, names)
        # In the whole model it is the same fault, even if this time no launch was right.
        loose = asked.model_copy(update={"intermittent": False})
        seen = [each for each in whole.symptoms() if symptoms.is_like(loose, each, self._outputs)]
        if seen:
            steady = {"intermittent": asked.intermittent and seen[0].intermittent}
            self._symptom = symptoms.among_nodes(seen[0], names).model_copy(update=steady)
        return bool(seen)

    def _search(self) -> tuple[Cut, bool]:
        """The smallest cut that fails, and whether each of its nodes was seen to be needed."""
        graph, symptom, frozen = self._graph, self._symptom, False
        sources = [node.sources for node in graph]
        end = next((at for at, node in enumerate(graph) if symptom.output in node.outputs), None)
        named = symptom.complaint and symptom.complaint.node
        blamed = next((at for at, node in enumerate(graph) if node.name == named), None)
        if end is not None:
            before = [at for at in leading_to(sources, [end]) if at != end]
            self._outputs = {symptom.output or "", *(n for at in before for n in graph[at].outputs)}

        def cut_of(nodes: frozenset[int]) -> Cut:
            return Cut(nodes=sorted(nodes) if len(nodes) < len(graph) else None, frozen=frozen)

        sets = SubsetSearch[int](lambda asked: self._ask(list(map(cut_of, asked))), self._budget)
        model = self._terms.request.spec.model
        with suppress(OutOfBuilds):
            if model and any(tensor.dynamic for tensor in model.inputs):
                # With fixed sizes, all that computes a shape becomes a constant.
                self._budget.take(1)
                frozen = bool(self._ask([Cut(frozen=True)])[0])
            if graph:
                shrink(sources, sets, end, blamed)
        if (best := sets.best) is None:
            return Cut(frozen=frozen), False
        return cut_of(best), all(sets.answers.get(best - {node}) is False for node in best)

    def _not_anonymous(self, best: Cut, size: str) -> Shrinking:
        """Gives no files, and names what the failure needs: that which brings it back alone."""
        all_but_one = (tuple(secret for secret in _SECRETS if secret != own) for own in _SECRETS)
        cuts = [best.model_copy(update={"hidden": hidden}) for hidden in all_but_one]
        needed = compress(_SECRETS.values(), self._ask(cuts))
        needs = ", or else ".join(needed) or "several of your names, weights and inputs"
        return self._shrinking(
            reason=f"{size} in the same way, but not once made anonymous: the failure needs {needs}. "
            "So there are no files to share.",
            anonymized=(),
            notes=[f"trtq shrink {self._terms.job_id[:8]} gives them, without --anonymize."],
        )

    def _converting(self, tried: TriedCut) -> Job | None:
        """trtexec cannot convert a model, so it needs the result."""
        if not (tried.spec and tried.spec.graph_change):
            return None
        if jobs := self._results.cell(name := f"{tried.cutting.cell}, converted"):
            return jobs[0]
        request = replace(self._terms.request, spec=tried.spec)
        raise Unanswered([reruns.cpu_job("convert", request, self._terms.place, name)])

    def _ask(self, cuts: Sequence[Cut]) -> list[bool | None]:
        return list(map(self._fails_alike, self._try(cuts)))

    def _fails_alike(self, tried: TriedCut) -> bool | None:
        if not tried.jobs or symptoms.says_nothing(tried.jobs):
            return None
        return any(symptoms.is_like(self._symptom, s, self._outputs) for s in tried.symptoms())

    def _try(self, cuts: Sequence[Cut]) -> list[TriedCut]:
        """Each takes two steps, since the jobs that try a model must name its files."""
        request, place = self._terms.request, self._terms.place
        jobs: list[NewJob] = []
        messages = []
        for cut in cuts:
            title = _title(cut)
            name = f"{title} ({fingerprint(cut.to_json())[:8]})"
            if not (cell := self._results.cell(name)):
                jobs.append(reruns.cpu_job("cut", request.with_spec(cut=cut), place, name))
                number = len(self._tried) + len(jobs)
                messages.append(f"Build {number} of at most {self._terms.max_builds}: {title}.")
                continue
            self._tried[cut] = tried = self._read(cell)
            if tried.spec and not tried.jobs:
                # The bundle of `repro` holds these jobs' records.
                shown = "model.onnx" if "names" in cut.hidden else request.name
                trying = replace(request, spec=tried.spec, name=shown)
                jobs += round_jobs(trying, place, name, cold=True)
        if jobs:
            raise Unanswered(jobs, *messages)
        return [self._tried[cut] for cut in cuts]

    def _read(self, cell: Sequence[Job]) -> TriedCut:
        cutting, *jobs = cell
        if cutting.status != "succeeded":
            return TriedCut(cutting)
        made = CutModel.model_validate_json(self._results.file(cutting.files["cut"]))
        assert made.spec.model
        own = made.spec.model_copy(update={"files": cutting.files})
        model = made.spec.model.model_copy(update={"files": own.files_in("model/")})
        files = own.files_in("inputs/", "calibration/")
        folders = ["caches/", *["plugins/"] * bool(made.spec.options.plugin_files)]
        files |= self._terms.request.spec.files_in(*folders)
        spec = Spec.model_validate(made.spec.to_json() | {"model": model, "files": files})
        return TriedCut(cutting, made, spec, jobs)


def _title(cut: Cut) -> str:
    size = "the whole model" if cut.nodes is None else counted(len(cut.nodes), "node")
    if cut.hidden:
        return f"{size} with other {', '.join(cut.hidden)}"
    return size + " at fixed sizes" * (cut.frozen and cut.nodes is None)
