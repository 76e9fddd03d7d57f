"""A model is converted once. Its rounds, its other shapes and other workers share the result."""

import json
import time
from contextlib import ExitStack, suppress
from typing import Annotated

from pydantic import Field, ValidationError

from trtq.shared.errors import CorruptArtifact
from trtq.shared.files import private_folder
from trtq.shared.model.conversion import (
    CONVERSION,
    CONVERTED_WEIGHTS,
    PARENT_CONVERSION,
    PARENT_GRAPH,
    QUANTIZED,
    REVISION,
    Conversion,
)
from trtq.shared.model.protocol import CONVERTED, Report
from trtq.shared.model.results import Engine
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Files
from trtq.shared.options import PrecisionOptions
from trtq.shared.values import Value
from trtq.storage.artifacts import hash_file
from trtq.storage.caches import CacheName
from trtq.workers.attempt import Attempt
from trtq.workers.host.lock_file import exclusive
from trtq.workers.host.toolchains import installed_version

_FILES = CONVERTED, CONVERTED_WEIGHTS
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class _Stored(Value):
    """What the cache holds. The files are artifacts of their own, which engines name too."""

    model: Digest
    weights: Digest | None
    conversion: Conversion

    @property
    def files(self) -> Files:
        return {CONVERTED: self.model} | ({CONVERTED_WEIGHTS: self.weights} if self.weights else {})


def _name(attempt: Attempt) -> CacheName:
    spec, toolchain, lowers = attempt.spec, attempt.toolchain, attempt.lowers
    assert spec.model
    on_gpu = RUNTIMES[spec.options.runtime].on_gpu
    what = " + ".join([spec.converts_to or spec.precision, *["lowered"] * lowers, *spec.rewrites])
    return CacheName.of(
        "conversion",
        f"model {spec.model.digest[:12]} in {what}{'' if on_gpu else ', for a CPU'}",
        REVISION,
        spec.model.digest,
        spec.options.given(PrecisionOptions),
        spec.rewrites and (spec.rewrites, spec.fixed_sizes, spec.options.named_tensors),
        lowers and (spec.ends, spec.options.named_tensors),
        (spec.rewrites or lowers) and installed_version("onnxscript"),
        spec.files_in("calibration/"),
        bool(spec.options.plugin_files),
        installed_version("onnx"),
        installed_version("onnx-ir"),
        spec.converts_to in QUANTIZED and installed_version("onnxruntime"),
        spec.converts_to in QUANTIZED and bool(toolchain and toolchain.has_8_bit_faults),
    )


def lay_out_conversion(attempt: Attempt) -> Report | None:
    """Puts the converted model in the attempt's folder. Returns the report of a failure."""
    if not (attempt.spec.graph_change or attempt.lowers):
        return None
    name = _name(attempt)
    if _reuse(attempt, name):
        return None

    attempt.start_runner()

    def waiting() -> None:
        attempt.heartbeat.check()
        attempt.heartbeat.steps = [{"name": "Waiting for another job's conversion"}]

    # Rounds that start together would each convert. Few enough locks that none need be removed.
    locks = private_folder(attempt.settings.home / "locks")
    with ExitStack() as converting:
        with attempt.turns.aside():
            began = time.monotonic()
            converting.enter_context(exclusive(locks, f"conversion-{name.key[:2]}", waiting))
            attempt.turns.waited += time.monotonic() - began
        if _reuse(attempt, name):
            return None
        if (report := attempt.run_first("convert")).error:
            return report
        _publish(attempt, name)
    return None


def discard_conversion(attempt: Attempt) -> None:
    for name in (CONVERSION, *_FILES):
        (attempt.folder / name).unlink(missing_ok=True)


def _reuse(attempt: Attempt, name: CacheName) -> bool:
    store, patiently = attempt.store, attempt.heartbeat.patiently
    if (digest := patiently(lambda: store.caches.current(name))) is None:
        return False
    try:
        stored = _Stored.model_validate_json(
            patiently(lambda: store.artifacts.fetch(digest)).read_bytes()
        )
        patiently(lambda: store.artifacts.touch([digest, *stored.files.values()]))
        attempt.lay_out(stored.files)
    except (CorruptArtifact, ValidationError):
        # gc frees its files one by one.
        patiently(lambda: store.caches.set_aside(name, digest))
        attempt.note("The stored conversion was damaged or partly freed, so it is made anew.")
        # It is a link to the stored file, which the runner must not write through.
        (attempt.folder / CONVERTED).unlink(missing_ok=True)
        return False
    conversion = stored.conversion.model_copy(update={"reused": True})
    (attempt.folder / CONVERSION).write_text(conversion.model_dump_json(), "utf-8")
    return True


def keep_converted(attempt: Attempt) -> Files:
    """Stores the converted model that lies in the attempt's folder, if there is a whole one."""
    if not (attempt.folder / CONVERSION).exists():
        return {}
    return {path: attempt.keep(path) for path in _FILES if (attempt.folder / path).exists()}


def _publish(attempt: Attempt, name: CacheName) -> None:
    store, folder, patiently = attempt.store, attempt.folder, attempt.heartbeat.patiently
    files = keep_converted(attempt)
    stored = _Stored(
        model=files[CONVERTED],
        weights=files.get(CONVERTED_WEIGHTS),
        conversion=Conversion.model_validate_json((folder / CONVERSION).read_bytes()),
    )
    (entry := folder / "conversion.entry").write_text(stored.model_dump_json(), "utf-8")
    first = patiently(lambda: store.caches.merge(name, entry, None))
    # If another host was faster, its result stands: calibration can differ in the last bit.
    if first == hash_file(entry) or not _reuse(attempt, name):
        attempt.lay_out(files)


def lay_out_parent_conversion(attempt: Attempt, parent: Engine | None) -> None:
    """What a refit needs to arrive at the graph that its engine was built from."""
    if parent is None or not (snapshot := parent.snapshots.get("conversion")):
        return
    (path := attempt.folder / PARENT_CONVERSION).parent.mkdir()
    path.write_text(json.dumps(snapshot), "utf-8")
    attempt.lowers = bool(Conversion.model_validate(snapshot).lowered)
    # The runner has a rule for a graph that gc has freed.
    if graph := parent.files.get(CONVERTED):
        with suppress(CorruptArtifact):
            attempt.lay_out({PARENT_GRAPH: graph})
