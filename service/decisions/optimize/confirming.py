"""Confirms the search's winner on fresh paired rounds, since the best of many is often lucky."""

from collections.abc import Iterator
from typing import Any, Literal

from trtq.service.decisions import reruns
from trtq.service.decisions.optimize.result import Answer, EndOfRange
from trtq.service.decisions.optimize.search import MOST_ERROR_GROWTH, Changes, Search
from trtq.service.decisions.optimize.trials import TimedEngine
from trtq.service.decisions.repetition import shape_options
from trtq.service.planning.placement import Place
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pairs import PairedRounds, Terms
from trtq.service.rounds.result import Comparison
from trtq.service.rounds.waves import Contender
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.results import Job
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.text import counted
from trtq.shared.units import format_ms
from trtq.shared.values import Json
from trtq.storage.plans import MoreJobs

_ENDS: dict[Literal["min", "max"], int] = {"min": 0, "max": 2}


def answer(search: Search, results: Results, place: Place, terms: Terms) -> Answer | MoreJobs:
    """It may raise `Unanswered`."""
    plain, best = search.plain, search.best
    if plain.problem:
        outcome = "failed" if plain.evidence.failure else "undecided"
        reason = f"No plain engine was verified. For {plain.evidence.label}, {plain.problem}"
        return _answer(search, place, (), outcome=outcome, reason=reason)
    if best is plain:
        return _plain(search, place, "Nothing that was tried is measurably faster")
    winner = search.request_for(search.kept)
    baseline = Contender(label=search.trials.cell("plain"), request=plain.request, place=place)
    candidate = Contender(label=search.trials.cell("optimized"), request=winner, place=place)
    found = PairedRounds(results, baseline, candidate, terms).step(anywhere=True)
    if isinstance(found, MoreJobs):
        return found
    if found.drops:
        return MoreJobs(drops=found.drops)
    comparison = found.comparison
    if comparison.verdict != "faster" or not comparison.candidate.verified:
        search.notes.append(f"On fresh rounds: {comparison.reason}")
        return _plain(search, place, f"Fresh rounds did not confirm {best.evidence.label}")
    last = comparison.candidate.job_ids[-1]
    fresh = next(job for job in results.cell(candidate.label) if job.id == last)
    return _faster(search, place, comparison, fresh)


def _plain(search: Search, place: Place, why: str) -> Answer:
    plain = search.plain.summary()
    reason = f"{why}, so this is the plain engine in {search.plain.request.spec.precision}."
    times: Json = {"plain_ms": plain.median_ms, "median_ms": plain.median_ms}
    gain = {"speedup": 1, "interval": (1, 1)}
    figures = times | gain | _engine(search, search.plain, search.plain.benchmark)
    return _answer(search, place, (), outcome="plain", reason=reason, **figures)


def _faster(search: Search, place: Place, found: Comparison, fresh: Job) -> Answer:
    before, after = found.baseline.ms, found.candidate.ms
    assert before and after and found.interval
    low, high = (1 / (1 + change) for change in reversed(found.interval))
    ends = tuple(_ends(search))
    reason = (
        f"The engine is {before / after:.2f}× as fast as the plain one in "
        f"{search.plain.request.spec.precision} ({low:.2f}× to {high:.2f}×): {format_ms(after)} ms "
        f"against {format_ms(before)} ms, on {counted(len(found.candidate.rounds), 'fresh pair')}."
    )
    for end in ends:
        if end.slower is not False:
            what = f"takes {end.change:.1%} longer" if end.slower else "could not be measured"
            reason += f" At {format_shapes(end.shapes)} it {what}."
    if inexact := [change.name for change in search.kept if change.is_inexact_rewrite]:
        search.notes.append(
            f"{', '.join(inexact)} is not exact. It was kept since each output's error stayed "
            f"within {MOST_ERROR_GROWTH}× of that without it. --exact leaves it out."
        )
    gain = {"speedup": before / after, "interval": (low, high), "ends": ends}
    times: Json = {"plain_ms": before, "median_ms": after}
    figures = times | gain | _engine(search, search.best, fresh)
    return _answer(search, place, search.kept, outcome="faster", reason=reason, **figures)


def _engine(search: Search, trial: TimedEngine, job: Job) -> Json:
    """The facts about the engine that is returned, which `job` has verified."""
    spec = trial.request.spec
    return {
        "precision": spec.precision,
        "plain_error": search.plain.summary().relative_error,
        "relative_error": trial.summary().relative_error,
        "options": shape_options(spec) | spec.options.given(*BUILD_GROUPS),
        "job_id": job.id,
        "engine_id": job.engine_id,
    }


def _answer(search: Search, place: Place, kept: Changes, **found: Any) -> Answer:
    effects = {
        change: effect.model_copy(update={"kept": effect.kept or change in kept})
        for change, effect in search.effects.items()
    }
    lost = [
        f"{effect.name} takes {1 + effect.change:.2f}× the time"
        for effect in effects.values()
        if effect.name in QUANTIZED and effect.change is not None and not effect.kept
    ]
    return Answer(
        label=place.label,
        rewrites=tuple(e for change, e in effects.items() if change.option == "rewrite"),
        settings=tuple(e for change, e in effects.items() if change.option != "rewrite"),
        candidates=tuple(trial.summary() for trial in search.candidates),
        notes=(
            *dict.fromkeys(search.notes),
            *[f"Eight bits do not pay here: {', '.join(lost)}."] * bool(lost),
        ),
        **found,
    )


def _ends(search: Search) -> Iterator[EndOfRange]:
    """Times both engines at the ends of the range. Their own trials have verified them there."""
    spec = search.plain.request.spec
    timed = spec.plan.shapes if spec.plan else {}
    shapes = {end: {name: b[at] for name, b in spec.profile.items()} for end, at in _ENDS.items()}
    shapes = {end: sizes for end, sizes in shapes.items() if timed | sizes != timed}
    requests = {
        f"{name} at {end}": _only_timed(trial.request, timed | sizes)
        for end, sizes in shapes.items()
        for name, trial in (("plain", search.plain), ("optimized", search.best))
    }
    trials = search.trials.ask(requests, "Measuring the ends of the range.")
    for (end, sizes), plain, best in zip(shapes.items(), trials[::2], trials[1::2], strict=True):
        if plain.problem or best.problem:
            yield EndOfRange(end=end, shapes=sizes)
        else:
            found = best.against(plain)
            slower = found.verdict == "slower"
            yield EndOfRange(end=end, shapes=sizes, change=found.change, slower=slower)


def _only_timed(request: Request, shapes: dict[str, tuple[int, ...]]) -> Request:
    """On generated inputs of these shapes."""
    spec = reruns.on_the_timed_batch(request.spec)
    assert spec.plan
    files = {name: digest for name, digest in spec.files.items() if not name.startswith("inputs/")}
    plan = spec.plan.model_copy(update={"shapes": shapes})
    request = request.with_spec(files=files, plan=plan, requested=spec.requested)
    return reruns.with_options(request, ("inputs", "raw_inputs"), verify=False)
