"""Chooses the failure that a shrink follows, and plans the search."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures, reruns
from trtq.service.decisions.failures import FailureEntry
from trtq.service.decisions.plan import Proposal, ReplayPlan
from trtq.service.decisions.shrink import SHRINK_BUILDS
from trtq.service.decisions.shrink.files import ShrunkPaths, write_shrunk
from trtq.service.decisions.shrink.replay import ShrinkReplay, ShrinkTerms, reserved_builds
from trtq.service.decisions.shrink.result import Shrinking, Symptom
from trtq.service.decisions.shrink.symptoms import subject_of, symptoms_of
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import PathLike
from trtq.shared.model.conversion import Conversion
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec
from trtq.shared.text import quoted
from trtq.storage.store import Store

_SIGHTINGS = 48
"""Each cut gets enough launches to show a rare fault this often at its original rate."""


class ShrinkPlan(ReplayPlan):
    kind = "shrink"

    terms: ShrinkTerms

    def conclude(self, results: Results) -> Shrinking:
        return ShrinkReplay(self.terms, results).conclude()


def propose(
    context: Context,
    id: str,
    about: str | None,
    anonymize: bool,
    max_builds: int,
    given: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    failures.check_budget(max_builds, reserved_builds(anonymize) + 1)
    store, fleet = context.store, context.fleet()
    job = failures.failed_job(context, id, "shrink")
    if not failures.can_shrink(job):
        raise BadInput(
            f"{job.id[:8]} is not a check, build or benchmark that a part of its model made fail.",
            f"trtq show {job.id[:8]}, or trtq submit the model and shrink that run if it fails too",
        )
    spec = reruns.rebuildable_spec(store, job, "shrink")
    symptom, others = _symptom_to_follow(job, about)
    request = _converted_alike(store, job, _on_what_failed(store, job, spec))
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
        width=reruns.width_for(place, fleet, in_slots=request.spec),
    )
    flags = {"about": about, "anonymize": anonymize, "max_builds": max_builds}
    return failures.search_proposal(context, ShrinkPlan(terms=terms), job, given, **flags)


def _symptom_to_follow(job: Job, about: str | None) -> tuple[Symptom, list[str]]:
    """The job's first symptom, or that `about` an output or node; and the others that it has."""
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
    """A request for one batch, of the shapes and values at which the job failed."""
    assert spec.model and job.error
    inputs = spec.model.inputs
    if job.accuracy:
        spec = reruns.on_one_batch(store.artifacts, spec, job.accuracy)
    elif spec.plan is None:
        # A check has no shapes, and its parser needs none. The cut edges do.
        sizes = {
            t.name: (1,) * (*t.fixed_shape, 1)[0]
            if t.holds_shape
            else tuple(size if isinstance(size, int) else 1 for size in t.shape)
            for t in inputs
        }
        spec = spec.model_copy(update={"plan": ShapePlan(shapes=sizes)})
    request = reruns.request_to_rerun(job, reruns.on_the_timed_batch(spec))
    request = _at_the_wrong_shape(request, job.accuracy) if job.accuracy else request
    request = reruns.with_options(request, without=("at", "reuse", "cache"), verify_range=False)
    if job.error.kind == "verification_failed":
        request = reruns.only_verifying(request, job, _SIGHTINGS)
    return request


def _at_the_wrong_shape(request: Request, accuracy: Accuracy) -> Request:
    """Where only another shape than the timed one was wrong, takes that, with generated values."""
    wrong = next((check for check in accuracy.shapes if check.passed is False), None)
    elsewhere = accuracy.wrong_batch is not None or (accuracy.launches and accuracy.launches.wrong)
    if not (wrong and (plan := request.spec.plan)) or elsewhere:
        return request
    request = request.with_spec(plan=plan.model_copy(update={"shapes": plan.shapes | wrong.shapes}))
    return reruns.with_options(request, ("inputs", "raw_inputs"), use_profile=wrong.profile)


def _converted_alike(store: Store, job: Job, request: Request) -> Request:
    """Parts of the model are lowered only if the whole was, and keep in FP32 what it did.

    Half of a norm would not be seen as one, and overflow.
    """
    snapshots = (store.records.engine(job.engine_id) if job.engine_id else job).snapshots
    snapshot = (snapshots or {}).get("conversion")
    conversion = Conversion.model_validate(snapshot) if snapshot else None
    if job.toolchain and not (conversion and conversion.lowered):
        request = reruns.with_options(request, as_is=True)
    in_fp32 = conversion.kept_fp32.values() if conversion else ()
    names = [*request.spec.options.keep_fp32, *(name for each in in_fp32 for name in each if name)]
    return reruns.with_options(request, keep_fp32=list(dict.fromkeys(names)))


class ShrinkEntry(FailureEntry[Shrinking]):
    plan, result = ShrinkPlan, Shrinking
    stands_for = "model that fails"
    tones = {"shrunk": "good"}
    parts = {"engine": write_shrunk}
    runs_cuts = True

    def jobs_of(self, run: Run, result: Shrinking) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.cell and job.kind != "cut"]

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        may_be_onnx = spec is None or failures.is_from_onnx(spec)
        fits = failures.can_shrink(job) and symptoms_of(job) and may_be_onnx
        return "find the nodes at fault" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, None, False, SHRINK_BUILDS, {}, patient=True)

    def checks_output(self, part: str, output: PathLike) -> bool:
        if part in self.parts:
            ShrunkPaths.beside(output).check()  # One shrink may replace the files of another.
        return part in self.parts

    def files_beside(self, output: PathLike, sent: Mapping[str, str]) -> dict[str, Path]:
        """A small model comes with its inputs, options and command, all named after it."""
        paths = ShrunkPaths.beside(output)
        if paths.model.suffix != ".onnx" or paths.script.name not in sent:
            return {}
        stem = re.escape(paths.model.stem)
        ours = rf"{stem}\.(inputs\.npz|toml|sh|files/\w+/[^/.][^/]*)|weights-[0-9a-f]{{8}}\.bin"
        names = [name for name in sent if re.fullmatch(ours, name)]
        paths.make_room(sent[name] for name in (paths.model.name, *names))
        return {name: paths.model.parent / name for name in names}
