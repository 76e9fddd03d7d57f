"""The trtexec command that does what a run did, and a bundle for a bug report."""

import json
import shlex
import zipfile
from collections.abc import Sequence

from trtq.service.cells import round_of
from trtq.service.targets import meant_by
from trtq.shared.errors import BadInput, CorruptArtifact
from trtq.shared.files import PathLike, replacing
from trtq.shared.formats.grammar import format_name
from trtq.shared.formats.trtexec_command import arguments_for
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.results import Job
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import ENGINE_FILE, Files, Spec
from trtq.shared.text import one_line
from trtq.shared.values import Value
from trtq.storage.store import Store


class Repro(Value):
    command: str
    """To be run in the unpacked bundle."""
    notes: tuple[str, ...]
    """Where trtexec cannot do the same."""
    bundle: str | None = None


def _raw_inputs(store: Store, spec: Spec) -> dict[str, bytes]:
    """The very values that the job ran on, as trtexec reads them."""
    if not (spec.model and spec.plan) or spec.options.raw_inputs:
        return {}
    from trtq.shared.formats.arrays import generate_batch, numpy_type, read_batch

    inputs, options = spec.model.inputs, spec.options
    if options.inputs:
        feed = read_batch(store.artifacts.fetch(spec.files[options.inputs], "inputs file"), inputs)
    else:
        feed = generate_batch(inputs, spec.plan.shapes, options.seed, options.input_values)
    narrow = numpy_type("bfloat16" if spec.converts_to == "bf16" else "float16")
    feed |= {name: feed[name].astype(narrow) for name in feed.keys() & spec.converted_io}
    return {t.name: feed[t.name].tobytes() for t in inputs if not t.holds_shape}


def reproduce_by_id(store: Store, id: str, output: PathLike | None) -> Repro:
    """Of a sweep it takes the winner. Of other rounds, the one that a bug report would be about."""
    from trtq.service.decisions.registry import entry_of, jobs_standing_for

    run, jobs, note = meant_by(store, id)
    if not jobs:
        raise BadInput(
            f"the {run.kind} run {run.id[:8]} ran nothing itself.", "name one of its sides"
        )
    judged = {job.id for job in jobs_standing_for(run)}
    chosen = max(
        jobs,
        key=lambda job: (not job.cell.endswith(BESIDE), job.status == "failed", job.id in judged),
    )
    if len(cells := {job.cell for job in jobs}) > 1:
        note = (
            f"This is '{chosen.cell}', one of the run's {len(cells)} cells. Name a job for another."
        )
    repro = _reproduce(store, round_of(run, chosen.id), output, cut=entry_of(run.kind).runs_cuts)
    return repro.model_copy(update={"notes": (note, *repro.notes)}) if note else repro


def _reproduce(store: Store, jobs: Sequence[Job], output: PathLike | None, cut: bool) -> Repro:
    """`jobs` are those of one round: a build, a benchmark, or both. `cut` is for a shrink's."""
    first = jobs[0]
    spec = store.records.spec(first.id)
    engine = store.records.engine(first.engine_id) if first.engine_id else None
    files: Files = spec.files | (spec.model.files if spec.model else {})
    notes = []
    if unused := spec.files_in("dataset/"):
        files = {name: digest for name, digest in files.items() if name not in unused}
        notes.append("trtexec runs only the timed batch, and computes no metrics.")
    if first.kind in ("benchmark", "refit") and RUNTIMES[first.runtime].builds_engines:
        if spec.engine_id:
            files[ENGINE_FILE] = store.records.engine(spec.engine_id).sha256
        source = f"--loadEngine={ENGINE_FILE}"
        if first.kind == "refit":
            notes.append("This loads the engine as it was before the refit.")
    else:
        assert spec.model
        converted = {n: d for n, d in (engine or first).files.items() if n.startswith("converted/")}
        files |= converted
        entry = "converted/model.onnx" if converted else spec.model.entry
        source = f"--onnx={entry if output or converted or cut else spec.model.name}"
        if cut:
            notes.append(f"It ran a part of {spec.model.name}, which the bundle (-o FILE) holds.")
        if spec.model.function:
            notes.append("trtexec cannot run a Python network.")
        if change := spec.graph_change or (converted and "lowering"):
            where = "the bundle (-o FILE) holds the result" if converted else "no result was kept"
            notes.append(f"The graph first went through trtq's {change}; {where}.")
    toolchain = next((job.toolchain for job in jobs if job.toolchain), None)
    measures = any(job.kind == "benchmark" for job in jobs)
    arguments, lacking = arguments_for(spec, toolchain, measures, building="--onnx" in source)
    raw = _raw_inputs(store, spec) if output and measures else {}
    if raw:
        pairs = (f"{format_name(name)}:inputs/{index}.bin" for index, name in enumerate(raw))
        arguments.append(f"--loadInputs={','.join(pairs)}")
    program = "tensorrt_rtx" if toolchain and toolchain.family == "rtx" else "trtexec"
    notes += [f"TensorRT-RTX's trtexec is called {program}."] * (program != "trtexec")
    notes += [f"trtexec has no equivalent of {', '.join(lacking)}."] * bool(lacking)
    command = shlex.join(["trtexec", source, *arguments])
    if output:
        with replacing(output) as draft, zipfile.ZipFile(draft, "w") as bundle:
            for name, digest in files.items():
                try:
                    bundle.write(store.artifacts.fetch(digest, f"file '{name}'"), name)
                except CorruptArtifact as error:
                    notes.append(f"Left out: {error.message}")
            for index, data in enumerate(raw.values()):
                bundle.writestr(f"inputs/{index}.bin", data)
            log = (line for job in jobs for line in store.records.log(job.run_id, job.id))
            bundle.writestr("log.txt", "".join(f"{one_line(line.text)}\n" for line in log))
            bundle.writestr("jobs.json", json.dumps([job.to_json() for job in jobs], indent=1))
            snapshots = engine.snapshots if engine else first.snapshots
            bundle.writestr("snapshots.json", json.dumps(snapshots, indent=1))
            bundle.writestr("command.sh", command + "\n")
    return Repro(command=command, notes=tuple(notes), bundle=str(output) if output else None)
