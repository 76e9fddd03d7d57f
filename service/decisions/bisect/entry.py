"""A bisection's entry in the registry."""

from trtq.service.decisions.bisect.plan import BisectPlan
from trtq.service.decisions.bisect.result import Bisection
from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.repetition import Repetition, command, on_any_toolchain, without
from trtq.shared.model.results import Run
from trtq.storage.store import Store


class BisectEntry(DecisionEntry[Bisection]):
    plan, result = BisectPlan, Bisection

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if not (run.jobs and (names := run.request.get("toolchains"))):
            return None
        words = ["bisect", run.jobs[0].model, "--toolchain", ",".join(names)]
        words += plan.terms.flags if (plan := BisectPlan.of_run(store, run.id)) else []
        return command(words, on_any_toolchain(without(run.request, "toolchains")))

    def about_cell(self, run: Run, result: Bisection | None, cell: str) -> CellFindings:
        probes = {probe.toolchain: probe.comparison for probe in result.probes} if result else {}
        return CellFindings(comparison=probes.get(cell))
