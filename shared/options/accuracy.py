"""Options about a task's accuracy: labels, metrics, and what is required of them."""

import re
from typing import Annotated

from pydantic import AfterValidator

from trtq.shared.model.requirements import Requirement, built_in_name, parse_requirement
from trtq.shared.options.declare import File, FileList, Group, Names, option


def _canonical(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(parse_requirement(text)) for text in texts))


def _functions(given: tuple[str, ...]) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for text in given:
        if not (match := re.fullmatch(r".+\.py:(\w+)", text, re.DOTALL)):
            raise ValueError(f"'{text}' is not FILE.py:FUNCTION")
        if built_in_name(match[1]) or names.setdefault(match[1], text) != text:
            raise ValueError(f"there is a metric '{match[1]}' already, so rename the function")
    return tuple(names.values())


class AccuracyOptions(Group):
    title = "Task accuracy"

    labels: File = option(
        "The class index of each row of --inputs, as .npy, text, CSV or JSON.",
        metavar="FILE",
        path=True,
    )
    require: Annotated[Names, AfterValidator(_canonical)] = option(
        "Fail unless this holds, such as 'cosine>=0.99' or 'top1_drop<=1%'. It replaces the "
        "element check of the outputs that it covers. Repeat it for several.",
        metavar="'METRIC>=VALUE'",
    )
    metric: Annotated[FileList, AfterValidator(_functions)] = option(
        "A metric of your own, under the function's name. Workers need --allow-code.",
        metavar="FILE.py:FUNCTION",
        path=True,
        code=True,
    )
    metric_outputs: Names = option("Compute the metrics on these outputs alone.", metavar="NAME,…")

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(map(parse_requirement, self.require))

    @property
    def own_metrics(self) -> dict[str, str]:
        """The file of each, by its function's name."""
        return {name: file for file, _, name in (text.rpartition(":") for text in self.metric)}
