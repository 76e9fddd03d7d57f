"""The Promote button of a suite's page, `templates/suite.html`, and of its cells' pages."""

from flask import request
from werkzeug import Response

from trtq.service.context import Context
from trtq.service.suites import baselines
from trtq.shared.model.access import Role
from trtq.shared.model.results import Run
from trtq.shared.text import counted
from trtq.web.access import acting, needs
from trtq.web.actions import Button, back_to, routes


def buttons(context: Context, run: Run, cell: str | None) -> list[Button]:
    """Promote, if the run could become the baseline of that cell, or with no `cell` of any."""
    fit = [name for name in baselines.cells_to_promote(context, run) if cell in (None, name)]
    if not fit:
        return []
    which = "this cell" if cell else counted(len(fit), "cell")
    purpose, allowed = f"Make this run the baseline of {which}.", context.caller.may(Role.ADMIN)
    question = f"Judge later runs of {run.name} against run {run.id[:8]}, in {which}?"
    return [Button("promote", run.id, purpose, allowed, cell, question, group=("baseline",))]


@routes.post("/actions/promote/<id>")
@needs(Role.ADMIN)
def promote(id: str) -> Response:
    found, cell = (context := acting()).store.records.find(id), request.args.get("cell")
    baselines.promote(context, found.run_id, [cell] if cell else [], note="")
    return back_to(found, cell=cell)
