"""Cuts a model that fails down to few nodes that fail in the same way."""

from collections.abc import Mapping
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import again
from trtq.service.decisions.plan import Plan, Proposal, places_for
from trtq.service.decisions.replaying import (
    Unanswered,
    check_budget,
    only_failure,
    starting_point,
    width_for,
)
from trtq.service.decisions.results import Results
from trtq.service.decisions.shrink_replay import ShrinkReplay, ShrinkTerms, reserved_builds
from trtq.service.planning.one_batch import on_one_batch, on_the_timed_batch
from trtq.service.planning.requests import Request
from trtq.shared.errors import BadInput, suggest
from trtq.shared.model.conversion import Conversion
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.model.shrinking import Symptom
from trtq.shared.model.specs import Spec
from trtq.shared.searches.symptoms import OF_THE_MODEL, SHRINKABLE_JOBS, subject_of, symptoms_of
from trtq.shared.text import quoted
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.store import Store

_SIGHTINGS = 48
"""How often a rare fault should show, were it as common as in the whole model. It may be rarer."""


class ShrinkPlan(Plan):
    kind = "shrink"

    terms: ShrinkTerms

    def step(self, results: Results) -> MoreJobs | Decided:
        if results.live:
            return MoreJobs()
        try:
            return Decided(ShrinkReplay(self.terms, results).conclude())
        except Unanswered as unanswered:
            return unanswered.step


def propose(
    context: Context,
    id: str,
    about: str | None,
    anonymize: bool,
    max_builds: int,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    check_budget(max_builds, reserved_builds(anonymize) + 1)
    store, fleet = context.store, context.fleet()
    job = _job_to_shrink(starting_point(context, id))
    spec = again.rebuildable_spec(store, job, "shrink")
    again.require_files(store, spec)
    symptom, others = _symptom_to_follow(job, about)
    request = _with_its_precisions(store, job, _on_what_failed(store, job, spec))
    place = places_for(request, fleet, patient)[0]
    if place.no_gpu:
        raise BadInput(
            f"{job.id[:8]} failed on a GPU, and no worker has one.", "start one, or add --detach"
        )
    terms = ShrinkTerms(
        job_id=job.id,
        symptom=symptom,
        other_subjects=others,
        request=request,
        place=place,
        anonymize=anonymize,
        max_builds=max_builds,
        width=width_for(place, fleet, in_slots=request.spec),
    )
    asked = {"job": job.id, "about": about, "anonymize": anonymize, "max_builds": max_builds}
    run = context.new_run(ShrinkPlan.kind, job.model, context.options(given), asked)
    return Proposal(run, ShrinkPlan(terms=terms))


def _job_to_shrink(found: Run | Job) -> Job:
    jobs, short = found.jobs if isinstance(found, Run) else [found], found.id[:8]
    if not (failed := [job for job in jobs if job.status == "failed"]):
        if any(job.status in LIVE for job in jobs):
            raise BadInput(f"{short} has not ended yet.", f"trtq wait {short}")
        raise BadInput(
            f"{short} did not fail, so there is nothing to shrink.",
            "name a job that did: trtq jobs --status failed",
        )
    job = only_failure(found, failed)
    assert job.error
    if job.kind not in SHRINKABLE_JOBS:
        raise BadInput(
            f"{job.id[:8]} is a {job.kind}, and shrink follows a check, a build or a benchmark.",
            "trtq submit the model, and shrink that run if it fails too",
        )
    if job.error.kind not in OF_THE_MODEL:
        raise BadInput(
            f"{job.id[:8]} failed with {job.error.kind}, which no part of its model can cause.",
            f"trtq show {job.id[:8]}",
        )
    return job


def _symptom_to_follow(job: Job, about: str | None) -> tuple[Symptom, list[str]]:
    """Also returns the other outputs or nodes that could be asked about."""
    if not (symptoms := symptoms_of(job)):
        raise BadInput(
            f"{job.id[:8]} failed only a --require. No output is wrong, so no part of the model is.",
            f"trtq repair {job.id[:8]}, or submit it with a smaller --rtol and shrink that run",
        )
    subjects = list(dict.fromkeys(filter(None, map(subject_of, symptoms))))
    if about is not None and about not in subjects:
        raise BadInput(
            f"the failure of {job.id[:8]} is not about '{about}'.{suggest(about, subjects)}",
            f"--about with one of {quoted(subjects)}" if subjects else "leave out --about",
        )
    chosen = next(each for each in symptoms if about in (None, subject_of(each)))
    return chosen, [subject for subject in subjects if subject != subject_of(chosen)]


def _on_what_failed(store: Store, job: Job, spec: Spec) -> Request:
    """On one batch, of the shapes and values at which the job failed."""
    assert spec.model and job.error
    inputs = spec.model.inputs
    if job.accuracy:
        spec = _at_the_wrong_shape(on_one_batch(store.artifacts, spec, job.accuracy), job.accuracy)
    elif spec.plan is None:
        # A check has no shapes, and its parser needs none. The cut edges do.
        sizes = {
            t.name: (1,) * (*t.fixed_shape, 1)[0]
            if t.holds_shape
            else tuple(size if isinstance(size, int) else 1 for size in t.shape)
            for t in inputs
        }
        spec = spec.model_copy(update={"plan": ShapePlan(shapes=sizes)})
    request = again.request_like(job, on_the_timed_batch(spec))
    request = again.with_options(request, without=("verify_range", "reuse", "cache"))
    if job.error.kind == "verification_failed":
        request = again.only_verifying(request, job, _SIGHTINGS)
    return request


def _at_the_wrong_shape(spec: Spec, accuracy: Accuracy) -> Spec:
    """Where only --verify-range found a fault, which it did on generated values."""
    wrong = next((check for check in accuracy.shapes if check.passed is False), None)
    elsewhere = accuracy.wrong_batch is not None or (accuracy.launches and accuracy.launches.wrong)
    if not (wrong and spec.plan) or elsewhere:
        return spec
    requested = {k: v for k, v in spec.requested.items() if k not in ("inputs", "raw_inputs")}
    changes = {
        "requested": requested | {"use_profile": wrong.profile},
        "plan": spec.plan.model_copy(update={"shapes": spec.plan.shapes | wrong.shapes}),
    }
    return Spec.model_validate(spec.to_json() | changes)


def _with_its_precisions(store: Store, job: Job, request: Request) -> Request:
    """Half of a norm is not seen as one, and would overflow in a cut as it never did in the whole."""
    snapshots = job.snapshots
    if job.engine_id:
        snapshots = store.records.engine(job.engine_id).snapshots
    if not (snapshots and (snapshot := snapshots.get("conversion"))):
        return request
    kept = Conversion.model_validate(snapshot).kept_fp32.values()
    names = [*request.spec.options.keep_fp32, *(name for each in kept for name in each if name)]
    return again.with_options(request, keep_fp32=list(dict.fromkeys(names)))
