"""The search for one GPU and toolchain: a precision, then the changes that are measurably faster.

Each step of the run replays it from its start. See `ReplayPlan`.
"""

from collections.abc import Sequence
from statistics import geometric_mean

from trtq.service.decisions import reruns
from trtq.service.decisions.optimize import changes
from trtq.service.decisions.optimize.changes import Change
from trtq.service.decisions.optimize.result import Effect
from trtq.service.decisions.optimize.trials import TimedEngine, Trials, wait_for
from trtq.service.decisions.repair.replay import RepairReplay, RepairTerms
from trtq.service.planning.placement import Place
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.shared.errors import JobFailure
from trtq.shared.model.rewrites import FOLD, REWRITES
from trtq.shared.text import counted, quoted
from trtq.shared.values import Json, Value

MOST_ERROR_GROWTH = 1.5
"""An inexact rewrite may multiply each output's error by this."""
_MATCHING = "which rewrites match"
Changes = tuple[Change, ...]


class SearchTerms(Value):
    floats: dict[str, Request]
    """By precision. The first is the request as it was given."""
    quantized: dict[str, Request] = {}
    exact: bool = False
    max_builds: int


class Search:
    def __init__(self, terms: SearchTerms, results: Results, place: Place) -> None:
        self._terms, self._results, self._place = terms, results, place
        self.trials = Trials(results, place)
        self.effects: dict[Change, Effect] = {}
        self.notes: list[str] = []
        self.plain = self.best = self._choose_precision()
        """`plain` has a problem only if every precision has one."""
        self.kept: Changes = ()
        if not self.plain.problem:
            self._improve()
        self.candidates = list(self.trials.seen.values())

    def _choose_precision(self) -> TimedEngine:
        """The first that no other is measurably faster than. Finer precisions come first."""
        floats = self._terms.floats
        every = reruns.with_options(next(iter(floats.values())), rewrite=list(REWRITES))
        matching = reruns.cpu_job("convert", every, self._place, self.trials.cell(_MATCHING))
        saying = f"Building the plain engine in {', '.join(floats)}."
        tried = dict(zip(floats, self.trials.ask(floats, saying, matching), strict=True))
        wait_for(self._results.cell(matching.cell))
        if "fp16" in tried and (repaired := self._repaired(tried["fp16"])):
            tried["fp16"] = repaired
        given, *_ = tried.values()
        chosen = _first_of_the_fastest([t for t in tried.values() if not t.problem] or [given])
        for name, trial in list(tried.items())[1:]:
            self.effects[changes.precision(name)] = _effect(name, trial, given, trial is chosen)
        return chosen

    def _repaired(self, trial: TimedEngine) -> TimedEngine | None:
        job, prefix = trial.benchmark, self.trials.cell("fp16 / repair: ")
        if not (trial.request.spec.converts_to and job.accuracy and job.accuracy.passed is False):
            return None
        wait_for([each for each in self._results.run.jobs if each.cell.startswith(prefix)])
        try:
            terms = RepairTerms.of(trial.request, self._place, job)
            repair = RepairReplay(terms, self._results, prefix).conclude()
        except JobFailure as failure:
            self.notes.append(f"The repair of fp16 failed: {failure.message}")
            return None
        self.notes.append(f"Repair of fp16: {repair.reason}")
        if repair.outcome != "repaired":
            return None
        request = reruns.with_options(trial.request, keep_fp32=list(repair.keep_fp32))
        return self.trials.ask({"fp16, repaired": request}, "Measuring the repaired engine.")[0]

    def _improve(self) -> None:
        """Exact rewrites come first. Those that did no harm get a second chance beside the rest."""
        matching = self._matching_rewrites()
        exact = [change for change in matching if not change.is_inexact_rewrite]
        self._add_what_wins(exact)
        harmless = [c for c in exact if self.kept and _is_harmless(self.effects.get(c))]
        inexact = [c for c in matching if c.is_inexact_rewrite and not self._terms.exact]
        eight_bits = map(changes.precision, self._terms.quantized)
        self._add_what_wins([*harmless, *inexact, *eight_bits, *self._builder_changes()])

    def _matching_rewrites(self) -> list[Change]:
        [job] = self._results.cell(self.trials.cell(_MATCHING))
        passes = self._snapshot(job.id, "conversion").get("passes", {})
        if job.error:
            self.notes.append(
                f"Every rewrite was tried, since together they failed: {job.error.message}"
            )
        return [changes.rewrite(name) for name in REWRITES if name in passes or job.error]

    def _builder_changes(self) -> list[Change]:
        build = self.plain.evidence.jobs[0]
        if not build.toolchain:
            return []
        builder = self._snapshot(build.id, "builder")
        return list(changes.builder_changes(self.plain.request, build.toolchain.family, builder))

    def _snapshot(self, job_id: str, name: str) -> Json:
        job = self._results.store.records.job(job_id, snapshots=True)
        return (job.snapshots or {}).get(name) or {}

    def _add_what_wins(self, candidates: Sequence[Change]) -> None:
        """Tries each change alone on the best engine so far, and then all that won together."""
        taken = {change.choice for change in self.kept}
        candidates = self._within_budget([c for c in candidates if c.choice not in taken])
        singles = dict(zip(candidates, self._try([(c,) for c in candidates]), strict=True))
        winners = self._winners(singles)
        options: dict[Changes, TimedEngine] = {(change,): singles[change] for change in winners}
        if len(together := tuple(c for c in winners if c.name != FOLD)) > 1:
            [trial] = self._try([together])
            inexact = any(change.is_inexact_rewrite for change in together)
            if not (trial.problem or (inexact and _too_much_error(trial, self.best))):
                options[together] = trial
        added = min(options, key=lambda each: _time(options[each]), default=None)
        if added and options[added].against(self.best).verdict == "faster":
            self.best, self.kept = options[added], _with_fold((*self.kept, *added))

    def _winners(self, singles: dict[Change, TimedEngine]) -> list[Change]:
        """Records each change's effect. Returns those that gain, the fastest for each choice."""
        # Every other rewrite brings `fold` with it, and is judged by what it adds to that.
        folded = singles.get(changes.rewrite(FOLD))
        winners: dict[str, Change] = {}
        for change, trial in singles.items():
            needs_fold = change.option == "rewrite" and change.name != FOLD
            base = folded if needs_fold and folded and not folded.problem else self.best
            effect = _effect(change.name, trial, base, kept=False)
            if growth := change.is_inexact_rewrite and _too_much_error(trial, base):
                effect = effect.model_copy(update={"problem": growth})
            elif effect.verdict == "faster":
                rival = winners.setdefault(change.choice, change)
                winners[change.choice] = min(rival, change, key=lambda each: _time(singles[each]))
            self.effects[change] = effect
        return list(winners.values())

    def _within_budget(self, candidates: Sequence[Change]) -> Sequence[Change]:
        """One build is held back for their combination."""
        room = max(self._terms.max_builds - len(self.trials.seen) - 1, 0)
        if left_out := [c.name for c in candidates[room:] if c not in self.effects]:
            budget = counted(self._terms.max_builds, "build")
            self.notes.append(f"Not tried within {budget} (--max-builds): {quoted(left_out)}.")
        return candidates[:room]

    def request_for(self, chosen: Changes) -> Request:
        return changes.changed(self.plain.request, chosen, self._terms.quantized)

    def _try(self, additions: Sequence[Changes]) -> list[TimedEngine]:
        requests = {}
        for every in (_with_fold((*self.kept, *added)) for added in additions):
            request = reruns.with_options(self.request_for(every), layer_times=False)
            names = [change.name for change in every if change.option != "precision"]
            requests[" + ".join([request.spec.precision, *names])] = request
        names = [" with ".join(change.name for change in added) for added in additions]
        return self.trials.ask(requests, f"Trying {', '.join(names)}.")


def _with_fold(chosen: Changes) -> Changes:
    rewrites = any(change.option == "rewrite" for change in chosen)
    return tuple(dict.fromkeys([changes.rewrite(FOLD)] * rewrites + list(chosen)))


def _time(trial: TimedEngine) -> float:
    return geometric_mean(trial.times) if trial.times else float("inf")


def _first_of_the_fastest(trials: Sequence[TimedEngine]) -> TimedEngine:
    fastest = min(trials, key=_time)
    return next(t for t in trials if t is fastest or fastest.against(t).verdict != "faster")


def _is_harmless(effect: Effect | None) -> bool:
    return bool(effect and effect.change is not None and effect.change < 0)


def _too_much_error(trial: TimedEngine, without: TimedEngine) -> str | None:
    for name, error in trial.errors.items():
        if error > MOST_ERROR_GROWTH * (before := without.errors.get(name, 0)):
            return f"it takes the error of '{name}' from {before:.1e} to {error:.1e}."
    return None


def _effect(name: str, trial: TimedEngine, without: TimedEngine, kept: bool) -> Effect:
    if problem := trial.problem or (without.problem and "the engine without it failed."):
        return Effect(name=name, kept=kept, problem=problem)
    found = trial.against(without)
    verdict = found.verdict if found.verdict in ("faster", "slower") else "no measurable change"
    return Effect(
        name=name, kept=kept, change=found.change, interval=found.interval, verdict=verdict
    )
