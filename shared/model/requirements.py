"""The metrics that trtq knows, and what `--require` asks of them."""

import operator
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

CLOSENESS = ("cosine", "cosine_min", "snr")
AGREEMENT = "top1_agreement"
AGAINST_REFERENCE = ("top1_drop", "top5_drop", "reference_top1", "reference_top5")
NEED_LABELS = ("top1", "top5", *AGAINST_REFERENCE)
BUILT_IN = (*CLOSENESS, AGREEMENT, *NEED_LABELS)
NEED_A_REFERENCE = (*CLOSENESS, AGREEMENT, *AGAINST_REFERENCE)
FRACTIONS = (AGREEMENT, *NEED_LABELS)
OWN_METRIC_ARGUMENTS = ("outputs", "reference", "labels", "inputs")

_SPELLINGS = {name.replace("_", ""): name for name in BUILT_IN}
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(
    r"(?P<metric>\w[\w -]*?)\s*(?:\[(?P<output>.+)\])?\s*(?P<operator>[<>]=?)\s*"
    r"(?P<bound>[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?)\s*(?P<unit>%|db)?",
    re.IGNORECASE | re.DOTALL,
)


class Requirement(NamedTuple):
    metric: str
    output: str | None
    """The one output that it is about, where it names one."""
    operator: str
    bound: float

    @property
    def figure(self) -> str:
        """The name under which its value is stored."""
        return self.metric if self.output is None else f"{self.metric}[{self.output}]"

    def holds(self, value: float) -> bool:
        return bool(_OPERATORS[self.operator](value, self.bound))

    def __str__(self) -> str:
        return f"{self.figure}{self.operator}{str(self.bound).removesuffix('.0')}"


def built_in_name(name: str) -> str | None:
    """Folds the spellings of a metric: `top1_drop`, `Top-1 drop`."""
    return _SPELLINGS.get(re.sub(r"[\s_-]", "", name.lower()))


def parse_requirement(text: str) -> Requirement:
    """Takes `cosine>=0.99`, `top1_drop<=0.5%` or `snr[logits]>30`."""
    match = _FORM.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<="))
    if match is None:
        # Unquoted, the shell takes the rest for a redirection.
        quote = "; put it in quotes, for the shell" * (not re.search("[<>=]", text))
        if text.isdecimal():
            raise ValueError(f"'{text}' follows a comma; write decimals with a point")
        raise ValueError(f"'{text}' is not METRIC>=VALUE or METRIC<=VALUE{quote}")
    bound = Decimal(match["bound"]) / (100 if match["unit"] == "%" else 1)
    metric = built_in_name(match["metric"]) or match["metric"]
    return Requirement(metric, match["output"], match["operator"], float(bound))


def format_metric(figure: str, value: float) -> str:
    metric = figure.partition("[")[0]
    if metric in FRACTIONS:
        return f"{value:.2%}"
    if metric in CLOSENESS:
        return f"{value:.1f} dB" if metric == "snr" else f"{value:.6f}"
    return f"{value:.6g}"


def format_metrics(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {format_metric(name, value)}" for name, value in figures.items())
