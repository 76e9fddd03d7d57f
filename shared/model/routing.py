"""What a worker offers, what a job needs, and whether the two meet."""

import re
from collections.abc import Iterable, Sequence

from trtq.shared.text import lines
from trtq.shared.values import Value

SELECTORS = ("gpu", "toolchain", "worker", "host")
AMPERE = "8.0"
WITH_FP8 = "8.9"


def without_suffix(version: str) -> str:
    """`10.14.1.48.post1` is the library 10.14.1.48, packaged again."""
    return re.sub(r"(?<=\d)[.+-]?[a-z+].*", "", version)


def as_words(name: str) -> str:
    """A GPU's name in the form in which `in` finds whole words, so that `A10` is not an A100."""
    return " " + re.sub(r"[\s_-]+", " ", name.lower()).strip() + " "


class Toolchain(Value):
    """One installed TensorRT."""

    flavour: str
    """Its import name: `tensorrt` or `tensorrt_rtx`."""
    version: str

    @property
    def name(self) -> str:
        return f"{self.flavour.replace('_', '-')}-{self.version}"

    @property
    def family(self) -> str:
        if self.flavour == "tensorrt_rtx":
            return "rtx"
        return "10" if self.version.startswith("10.") else "11"

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d+", self.version))

    @property
    def has_8_bit_faults(self) -> bool:
        """It builds no INT8 convolution, and an 8-bit product with FP16 scales can give NaN."""
        return self.family == "rtx" and self.order < (1, 7)

    def follows(self, other: "Toolchain") -> bool:
        """Whether it is `other`, or a later version of the same flavour."""
        return self.flavour == other.flavour and self.order >= other.order

    def matches(self, wanted: str) -> bool:
        """Accepts `1.4`, `rtx`, `rtx-1.4`, `tensorrt==10.16.1.11` and the like."""
        parts = re.fullmatch(r"([a-z_-]*?)(?:[-_]cu1\d)?[-_= ]*(\d[\w.]*)?", wanted.lower())
        if not parts:
            return False
        flavour, version = parts[1].replace("-", "_"), re.sub(r"\.post\d+$", "", parts[2] or "")
        flavour = {"rtx": "tensorrt_rtx", "trt": "tensorrt"}.get(flavour, flavour)
        return flavour in ("", self.flavour) and (
            not version or f"{self.version}.".startswith(f"{version}.")
        )


class Gpu(Value):
    name: str
    uuid: str
    index: int
    compute_capability: str
    memory_bytes: int
    driver: str
    cuda: str
    ordinal: int | None = None
    """CUDA's number for it where its worker started, which trtexec's --device takes."""

    @property
    def is_mig(self) -> bool:
        """It is one instance of a partitioned GPU."""
        return self.uuid.startswith("MIG-")

    def reaches(self, capability: str) -> bool:
        return float(self.compute_capability) >= float(capability)

    def matches(self, wanted: str) -> bool:
        """Takes whole words of the name, the UUID, `sm90` or `cuda:1`."""
        capability = "sm" + self.compute_capability.replace(".", "")
        exact = (self.uuid.lower(), capability, f"cuda:{self.ordinal}")
        return as_words(wanted) in as_words(self.name) or wanted.lower() in exact


class Offer(Value):
    """What one worker can do."""

    name: str
    host: str
    gpu: Gpu | None = None
    toolchains: tuple[Toolchain, ...] = ()
    """In order of preference."""
    labels: dict[str, str] = {}
    allow_code: bool = False
    slots: int = 1
    """How many jobs it prepares at once. It measures one at a time."""

    def describe(self) -> str:
        parts = [self.gpu.name if self.gpu else "no GPU"]
        parts += [toolchain.name for toolchain in self.toolchains] or ["no TensorRT"]
        parts += [f"{key}={value}" for key, value in self.labels.items()]
        return f"{self.name} ({', '.join(parts + ['allows code'] * self.allow_code)})"


class Route(Value):
    """What a job needs of its worker."""

    on: dict[str, str] = {}
    tensorrt: bool = True
    gpu: bool = False
    code: bool = False
    gpu_name: str | None = None
    """The one kind of GPU that will do."""
    capabilities: tuple[str, ...] = ()
    """The compute capabilities that will do, where only some will."""
    least_capability: str | None = None
    """The lowest compute capability that will do."""
    oldest_toolchain: Toolchain | None = None
    """This TensorRT will do, and later ones of its flavour."""
    too_big_for: tuple[str, ...] = ()
    """The workers whose disks the job has filled."""

    @property
    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def narrowed(self, other: "Route") -> "Route":
        """This route, also held to what `other` asks: in practice, where an engine loads."""
        asked = {name: value for name, value in other if value}
        own = {"tensorrt": self.tensorrt, "too_big_for": self.too_big_for}
        return self.model_copy(update=asked | own | {"on": self.on | other.on})

    def toolchains(self, offer: Offer) -> list[Toolchain]:
        """The offer's toolchains that could run the job, best first."""
        return [
            toolchain
            for toolchain in offer.toolchains
            if toolchain.matches(self.on.get("toolchain", ""))
            and (offer.gpu or toolchain.family == "rtx")
            and (self.oldest_toolchain is None or toolchain.follows(self.oldest_toolchain))
        ]

    def admits(self, offer: Offer) -> bool:
        gpu = offer.gpu
        if offer.name in self.too_big_for:
            return False
        if (self.code and not offer.allow_code) or (self.tensorrt and not self.toolchains(offer)):
            return False
        if gpu is None:
            if self.gpu or self.gpu_name or self.capabilities or "gpu" in self.on:
                return False
        elif (
            not gpu.matches(self.on.get("gpu", gpu.name))
            or self.gpu_name not in (None, gpu.name)
            or (self.capabilities and gpu.compute_capability not in self.capabilities)
            or not gpu.reaches(self.least_capability or "0")
        ):
            return False
        facts = offer.labels | {"worker": offer.name, "host": offer.host}
        wanted = self.on.keys() - {"gpu", "toolchain"}
        return all(facts.get(key) == self.on[key] for key in wanted)

    def describe(self) -> str:
        needs = [f"{key}={value}" for key, value in self.on.items()]
        if self.gpu_name or (self.gpu and "gpu" not in self.on):
            needs.append(self.gpu_name or "a GPU")
        if self.capabilities:
            needs.append(f"compute capability {' or '.join(self.capabilities)}")
        elif self.least_capability:
            needs.append(f"compute capability {self.least_capability} or higher")
        if self.oldest_toolchain:
            needs.append(f"{self.oldest_toolchain.name} or later")
        if self.code:
            needs.append("a worker started with --allow-code")
        if self.tensorrt and "toolchain" not in self.on:
            needs.append("TensorRT" if self.gpu else "TensorRT-RTX, or TensorRT and a GPU")
        if self.too_big_for:
            needs.append(f"more free disk than on {', '.join(self.too_big_for)}")
        return "; ".join(needs) or "any worker"


def fan_out(route: Route, each: Sequence[str], offers: Iterable[Offer]) -> dict[str, Route]:
    """One route per kind of GPU, worker or toolchain that the offers have, by its label."""
    routes: dict[str, Route] = {}
    for offer in sorted(filter(route.admits, offers), key=lambda offer: offer.name):
        if "gpu" in each and offer.gpu is None:
            continue
        worker = offer.name if "worker" in each else ""
        gpu_name = offer.gpu.name if "gpu" in each and offer.gpu else None
        toolchains = sorted(route.toolchains(offer), key=lambda t: (t.flavour, t.order))
        for toolchain in [t.name for t in toolchains] if "toolchain" in each else [""]:
            label = " / ".join(filter(None, [worker, gpu_name, toolchain]))
            on = {key: name for key, name in (("worker", worker), ("toolchain", toolchain)) if name}
            routes[label] = route.narrowed(Route(on=on, gpu_name=gpu_name))
    return routes


def describe_fleet(offers: Sequence[Offer]) -> str:
    return lines(*(f"  {offer.describe()}" for offer in offers)) or "  no live worker"
