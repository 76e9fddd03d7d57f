"""Runs every check for each toolchain and GPU of this host, in stores that it then deletes."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from trtq.service.context import Context, LocalWorkers
from trtq.service.observer import Observer
from trtq.service.selftest.checks import FEATURES, Feature, NotChecked, Subject
from trtq.service.selftest.models import Samples, write_samples
from trtq.shared.errors import TrtqError
from trtq.shared.model.compatibility import refuses_gpu
from trtq.shared.model.routing import AMPERE, Gpu, Offer, Toolchain
from trtq.shared.model.self_test import CheckStatus, FeatureCheck, SelfTest
from trtq.shared.settings import Settings

_JOB_TIMEOUT_SECONDS = 300


def self_test(
    settings: Settings,
    observer: Observer,
    local_workers: Callable[[Context], LocalWorkers],
    versions: Mapping[str, str],
) -> SelfTest:
    started = time.monotonic()
    checks: list[FeatureCheck] = []
    with closing(Context(settings, None, local_workers)) as here:
        trials = [(offer, each) for offer in here.local.offers() for each in offer.toolchains]
    with tempfile.TemporaryDirectory(prefix="trtq-self-test-") as folder:
        samples = write_samples(Path(folder))
        for offer, toolchain in trials:
            where = _describe(offer.gpu) if offer.gpu else "no GPU"
            observer.message(f"Trying {toolchain.name} on {where}.")
            own = _private(settings, Path(tempfile.mkdtemp(dir=folder)))
            with closing(Context(own, None, local_workers)) as context:
                subject = _subject_for(context, samples, offer, toolchain)
                checks += check_all(subject, toolchain, offer.gpu)
    seconds = round(time.monotonic() - started, 1)
    return SelfTest(versions=dict(versions), checks=tuple(checks), seconds=seconds)


def _private(settings: Settings, home: Path) -> Settings:
    """It shares only the host's toolchains, and the locks that keep it from disturbing a worker."""
    (home / "toolchains").symlink_to(settings.home / "toolchains")
    return Settings(
        home=home,
        database_url=f"sqlite:///{home / 'trtq.db'}",
        artifacts_url=str(home / "artifacts"),
        lock_dir=settings.lock_dir,
        slots=1,
    )


def _subject_for(context: Context, samples: Samples, offer: Offer, toolchain: Toolchain) -> Subject:
    there = {"worker": offer.name, "toolchain": toolchain.name}
    # TensorRT-RTX builds for Turing only when it is asked to.
    turing = toolchain.family == "rtx" and offer.gpu and not offer.gpu.reaches(AMPERE)
    build_options = {"compute_capabilities": "current"} if turing else {}
    return Subject(context, samples, {"on": there, "timeout": _JOB_TIMEOUT_SECONDS}, build_options)


def _describe(gpu: Gpu) -> str:
    facts = f"compute capability {gpu.compute_capability}, driver {gpu.driver}, CUDA {gpu.cuda}"
    return f"GPU {gpu.index}, {gpu.name} ({facts})"


def check_all(subject: Subject, toolchain: Toolchain, gpu: Gpu | None) -> Iterator[FeatureCheck]:
    passed: set[str] = set()
    for feature in FEATURES:
        started = time.monotonic()
        status, detail, hint = _try(feature, subject, toolchain, gpu, passed)
        if status == "passed":
            passed.add(feature.name)
        yield FeatureCheck(
            toolchain=toolchain.name,
            gpu=_describe(gpu) if gpu else None,
            name=feature.name,
            status=status,
            detail=detail,
            hint=hint or None,
            seconds=round(time.monotonic() - started, 1),
        )


def _try(
    feature: Feature, subject: Subject, toolchain: Toolchain, gpu: Gpu | None, passed: set[str]
) -> tuple[CheckStatus, str, str]:
    """Returns the status, with its detail and hint."""
    if toolchain.family not in feature.only:
        lacking = "TensorRT-RTX has" if toolchain.family == "rtx" else "TensorRT 10 and 11 have"
        return "unsupported", f"{lacking} no such feature", ""
    if gpu is None and (toolchain.family, feature.name) != ("rtx", "build"):
        return "not_checked", "it needs a GPU", ""
    if feature.after and feature.after not in passed:
        return "not_checked", f"the check '{feature.after}' must pass first", ""
    try:
        return "passed", feature.check(subject), ""
    except NotChecked as reason:
        return "not_checked", reason.message, reason.hint
    except TrtqError as error:
        obstacle = refuses_gpu(toolchain, gpu, refit=feature.name == "refit")
        # The job names a known cause itself, unless it crashed first.
        if obstacle and error.hint != obstacle.hint:
            return "failed", f"{obstacle.cause}: {error.message}", obstacle.hint
        return "failed", error.message, error.hint
