"""Puts what a shrink's jobs found into its decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trtq.service.decisions.repetition import without
from trtq.service.decisions.shrink.result import Symptom
from trtq.service.decisions.shrink.symptoms import symptoms_of, under_original_names
from trtq.shared.formats.grammar import format_name
from trtq.shared.formats.trtexec_command import arguments_for
from trtq.shared.model.cut_models import CutModel
from trtq.shared.model.cuts import RAW_INPUTS
from trtq.shared.model.results import Job
from trtq.shared.model.specs import Spec
from trtq.shared.options import QueueOptions
from trtq.shared.text import quoted
from trtq.shared.verification.tolerance import TOLERANCES


@dataclass(frozen=True)
class TriedCut:
    cutting: Job
    made: CutModel | None = None
    """None if the model could not be cut there."""
    spec: Spec | None = None
    """That of `made`, with its files."""
    jobs: Sequence[Job] = ()

    def symptoms(self) -> list[Symptom]:
        if not (self.made and self.spec and self.spec.model):
            return []
        integers = {t.name for t in self.spec.model.outputs if "float" not in t.dtype}
        found = [symptom for job in self.jobs for symptom in symptoms_of(job, integers)]
        return [under_original_names(symptom, self.made.original_names) for symptom in found]


def bug_report(tried: TriedCut, converting: Job | None, notes: Sequence[str]) -> dict[str, Any]:
    """The fields of a `Shrinking` that its files are written from. It adds to `notes`."""
    spec, last = tried.spec, tried.jobs[-1]
    assert spec and spec.model and tried.made
    files = {name: digest for name, digest in tried.cutting.files.items() if name != "cut"}
    files |= spec.files_in("plugins/") | (converting.files if converting else {})
    measures = last.kind == "benchmark"
    toolchain = next((job.toolchain for job in tried.jobs if job.toolchain), None)
    arguments, lacking = arguments_for(spec, toolchain, measures, building=True)
    inputs = [(t.name, at) for at, t in enumerate(spec.model.inputs) if not t.holds_shape]
    if measures and inputs:
        pairs = (f"{format_name(name)}:{RAW_INPUTS}/{at}.bin" for name, at in inputs)
        arguments.append(f"--loadInputs={','.join(pairs)}")
    found = list(notes)
    if names := tried.made.made_up:
        found.append(f"ONNX Runtime cannot compute {quoted(names, 4)}, so the values are made up.")
    if converting and not converting.files:
        found.append(
            f"The trtexec command has the model as it was before trtq's {spec.graph_change}."
        )
    if toolchain and not spec.options.as_is:
        found.append("The failure comes after trtq's lowering, which the trtexec command lacks.")
    if last.error and last.error.kind == "verification_failed":
        found.append("trtexec does not check outputs, so only trtq shows this failure.")
    if toolchain and toolchain.family == "rtx":
        found.append("TensorRT-RTX's trtexec is called tensorrt_rtx.")
    if (lacking := [flag for flag in lacking if flag != "--runtime"]) and toolchain:
        found.append(f"trtexec has no equivalent of {', '.join(lacking)}.")
    options = without(spec.requested, *QueueOptions.model_fields.keys() - {"timeout"})
    if tried.made.own_precision != spec.model.precision:
        # The nodes that gave the model its tolerance, and kept it from a conversion, are gone.
        converts = [name for name in options if name.startswith(("precision", "calibration"))]
        options = without(options, *converts)
        options.setdefault("rtol", TOLERANCES[spec.tolerated])
    return {
        "files": files,
        "options": options,
        "command": "submit" if measures else last.kind,
        "trtexec": arguments,
        "notes": found,
    }
