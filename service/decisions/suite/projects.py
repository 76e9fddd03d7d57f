"""Keeps the suites of different projects apart, where they share a store and a name."""

import json

from trtq.service.context import Context
from trtq.service.decisions.suite.file import Suite
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, project_of


def checked_project(context: Context, suite: Suite, file: PathLike) -> str | None:
    """Refuses a file that takes the name of another project's suite.

    A server's copy of a file has no folder of its own, so it has only the project that it states.
    """
    ours = suite.project or (None if context.received else project_of(file))
    baselines = context.store.baselines
    if ours and (theirs := baselines.project(SuitePlan.kind, suite.name)):
        if ours != theirs:
            raise BadInput(
                f"the suite '{suite.name}' belongs to the project '{theirs}', and '{file}' is in "
                f"'{ours}'.",
                'give this one its own name = "…"; or if it is that suite, and has moved, add '
                f"project = {json.dumps(theirs, ensure_ascii=False)}",
            )
    elif (cells := {each.cell for each in baselines.list(suite.name)}) and cells.isdisjoint(
        cell.name for cell in suite.cells
    ):
        raise BadInput(
            f"'{file}' has none of the cells of the baseline '{suite.name}'.",
            'give this suite its own name = "…", or end that baseline: trtq baseline remove NAME',
        )
    return ours
