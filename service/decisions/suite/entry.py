"""A suite's entry in the registry."""

from collections.abc import Sequence

from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.repetition import Repetition, command
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.decisions.suite.result import SuiteResult
from trtq.shared.model.results import Job, Run
from trtq.storage.store import Store


class SuiteEntry(DecisionEntry[SuiteResult]):
    plan, result = SuitePlan, SuiteResult
    shows_partial_decision = True
    is_news = False  # Each suite has a row of its own.

    def jobs_of(self, run: Run, result: SuiteResult) -> Sequence[Job]:
        regressed = [c.comparison for c in result.cells if c.verdict in ("slower", "broken")]
        ids = {id for found in regressed if found for id in found.candidate.job_ids}
        return [job for job in run.jobs if job.id in ids]

    def about_cell(self, run: Run, result: SuiteResult | None, cell: str) -> CellFindings:
        if result is None:
            skipped = {each["name"]: each.get("skipped") for each in run.request.get("cells", ())}
            why = skipped.get(cell)
            return CellFindings(("skipped", f"Not run: {why}") if why else None)
        if not (found := next((each for each in result.cells if each.name == cell), None)):
            return CellFindings()
        said = found.comparison and found.comparison.verdict == found.verdict
        ruling = None if said else (found.verdict, found.reason)
        return CellFindings(ruling, found.comparison, None if run.trial else result.name)

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if not (file := run.request.get("file")):
            return None
        words, plan = (
            ["suite", "run", file, *["--trial"] * run.trial],
            SuitePlan.of_run(store, run.id),
        )
        for cell in plan.cells if plan and not plan.whole else ():
            words += ["--cell", cell.name]
        return command(words, {}, "Flags that overrode the file are not kept.")
