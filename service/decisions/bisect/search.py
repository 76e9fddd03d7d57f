"""A bisection over toolchains, each probe being a comparison of one of them with the first."""

from collections.abc import Mapping, Sequence

from trtq.service.decisions.bisect.result import Bisection, Probe, ProbeOutcome
from trtq.service.rounds.result import Comparison

Probes = Mapping[int, Probe]
"""By the toolchain's index, in the order tried."""


def suspects_of(count: int, probes: Probes) -> range:
    """Where the first bad toolchain may be: after the last good one, up to the earliest bad one."""
    bad = min((at for at, probe in probes.items() if probe.outcome == "bad"), default=count)
    good = (at for at, probe in probes.items() if probe.outcome == "good" and at < bad)
    return range(max(good, default=0) + 1, min(bad + 1, count))


def next_toolchain(count: int, probes: Probes) -> int | None:
    """None when the search is over, or the first toolchain has turned out not to be good."""
    if any(probe.comparison.baseline.failure for probe in probes.values()):
        return None
    suspects = suspects_of(count, probes)
    if not (untried := [at for at in suspects if at not in probes]):
        return None
    if not any(probe.outcome == "bad" for probe in probes.values()):
        return untried[-1]  # There is nothing to find if the last is good.
    return min(untried, key=lambda at: abs(2 * at - (suspects[0] - 1) - suspects[-1]))


def lacks_the_fault(comparison: Comparison, probes: Probes) -> bool:
    """Whether a probe is clear of the fault that earlier ones found. That takes fewer rounds than `same`."""
    if comparison.interval is None or comparison.change is None or comparison.unchecked_outputs:
        return False
    bad = [probe.comparison for probe in probes.values() if probe.outcome == "bad"]
    floors = [c.interval[0] for c in bad if c.verdict == "slower" and c.interval]
    clear = comparison.interval[1] < min(floors) if floors else bool(bad)
    return clear and comparison.change <= comparison.threshold


def judged(toolchain: str, comparison: Comparison, earlier: Probes) -> Probe:
    verdict = comparison.verdict
    cleared = verdict == "inconclusive" and lacks_the_fault(comparison, earlier)
    outcome: ProbeOutcome = "good" if cleared or verdict in ("same", "faster") else "undecidable"
    if verdict in ("slower", "broken") and not comparison.baseline.failure:
        outcome = "bad"
    return Probe(toolchain=toolchain, outcome=outcome, comparison=comparison)


def concluded(run_id: str, model: str, toolchains: Sequence[str], probes: Probes) -> Bisection:
    suspects = suspects_of(len(toolchains), probes)
    bad = [at for at, probe in probes.items() if probe.outcome == "bad"]
    first_bad = suspects[0] if len(suspects) == 1 and bad else None
    return Bisection(
        id=run_id,
        model=model,
        toolchains=tuple(toolchains),
        probes=tuple(probes.values()),
        first_bad=None if first_bad is None else toolchains[first_bad],
        suspects=tuple(toolchains[index] for index in suspects),
        reason=_reason(toolchains, probes, suspects, first_bad),
    )


def _reason(toolchains: Sequence[str], probes: Probes, suspects: range, index: int | None) -> str:
    last = [*probes.values()][-1].comparison
    if last.baseline.failure:
        return f"{toolchains[0]} must be good, and is not: {last.baseline.failure}."
    if index is not None:
        return (
            f"{toolchains[index]} is the first bad toolchain; {toolchains[index - 1]} is good. "
            + probes[index].comparison.reason
        )
    if not suspects:
        return f"{toolchains[-1]} is neither slower than {toolchains[0]} nor wrong."
    names = ", ".join(toolchains[at] for at in suspects)
    undecided = next(p for p in probes.values() if p.outcome == "undecidable")
    found = any(probe.outcome == "bad" for probe in probes.values())
    lead = "The first bad toolchain is one of" if found else "Not shown to be good or bad:"
    return f"{lead} {names}. For {undecided.toolchain}: {undecided.comparison.reason}"
