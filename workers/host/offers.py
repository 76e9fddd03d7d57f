"""What this machine can offer."""

import re
import socket
from collections.abc import Mapping
from pathlib import Path

from trtq.shared.errors import BadInput
from trtq.shared.model.routing import SELECTORS, Offer
from trtq.shared.nvml import all_gpus
from trtq.workers.host.capacity import default_slots
from trtq.workers.host.gpus import missing_gpu, visible_gpus
from trtq.workers.host.toolchains import find_toolchains


def local_offers(home: Path, slots: int | None = None) -> list[Offer]:
    """One per GPU, or one for the CPU where there is none. Users may run their own code."""
    # A host with no GPU at all may well have the variable left over, and its runs say "no GPU".
    if (error := missing_gpu()) and all_gpus():
        raise error
    return _offers(home, slots)


def with_toolchains(offer: Offer, home: Path) -> Offer:
    """The offer with the toolchains that the host has now."""
    toolchains = tuple(installed.toolchain for installed in find_toolchains(home))
    return offer.model_copy(update={"toolchains": toolchains})


def _offers(home: Path, slots: int | None) -> list[Offer]:
    host = socket.gethostname()
    toolchains = tuple(installed.toolchain for installed in find_toolchains(home))
    gpus = (*visible_gpus(),) or (None,)
    return [
        Offer(
            name=f"{host}-gpu{gpu.index}" if gpu else f"{host}-cpu",
            host=host,
            gpu=gpu,
            toolchains=toolchains,
            allow_code=True,
            slots=slots or default_slots(gpu, len(gpus)),
        )
        for gpu in gpus
    ]


def worker_offer(
    home: Path,
    name: str | None,
    gpu: str | None,
    labels: Mapping[str, str],
    allow_code: bool,
    slots: int | None = None,
) -> Offer:
    """`gpu` is an index, a UUID or `none`. By default it is the first, if there is one."""
    if gpu != "none" and (error := missing_gpu()):
        raise error
    offer, *_ = offers = _offers(home, slots)
    if gpu == "none":
        offer = offer.model_copy(update={"gpu": None, "name": f"{offer.host}-cpu"})
    elif gpu is not None:
        present = [(o, o.gpu) for o in offers if o.gpu]
        matching = [o for o, own in present if gpu in (str(own.index), own.uuid)]
        if not matching:
            choices = [f"--gpu {own.index} ({own.name})" for _, own in present]
            raise BadInput(f"this host has no GPU '{gpu}'.", " or ".join([*choices, "--gpu none"]))
        offer = matching[0]
    if name is not None and not re.fullmatch(r"[\w.-]{1,100}", name):
        raise BadInput(f"'{name}' cannot name a worker.", "letters, digits, '.', '-' and '_'")
    if reserved := labels.keys() & set(SELECTORS):
        raise BadInput(f"the label '{min(reserved)}' is set by trtq itself.", "another key")
    changes = {"name": name or offer.name, "labels": dict(labels), "allow_code": allow_code}
    return offer.model_copy(update=changes)
