"""An export to Triton, for people."""

from trtq.cli.render.terminal import facts, line, notes
from trtq.shared.formats.triton import PlanManifest, TritonExport
from trtq.shared.units import format_ms, format_size


def _plan(plan: PlanManifest) -> str:
    verified = {True: "verified", False: "failed verification", None: "not verified"}[plan.verified]
    parts = [format_size(plan.bytes), plan.toolchain, plan.gpu, plan.precision, verified]
    if plan.benchmark:
        parts.append(f"{format_ms(plan.benchmark['median_ms'])} ms median")
    return ", ".join(filter(None, parts))


def render(export: TritonExport) -> None:
    model, limit = export.model, export.model.config.max_batch_size
    line(f"Wrote version {export.version} of '{model.name}' to {export.path}.")
    batching = f"up to {limit}" if limit else "none"
    facts([*((plan.file, _plan(plan)) for plan in model.plans), ("batching", batching)])
    notes(export.notes)
