"""Each product and convolution against the device's peaks."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from trtq.shared.model.explanations import Explanation, Layer, WorkKind
from trtq.shared.units import format_ms
from trtq.web.charts import in_full
from trtq.web.svg import FIRST, GOOD, MUTED, SECOND, chart, set_size, tip

COLOURS = {WorkKind.PRODUCTS: FIRST, WorkKind.CONVOLUTIONS: SECOND, WorkKind.ATTENTION: GOOD}
_TERA = 1e12


def points(found: Explanation) -> list[list[Layer]]:
    """Layers that do the same work are one point."""
    alike = defaultdict(list)
    for layer in found.layers:
        if layer.work in COLOURS and layer.flops and layer.bytes and layer.ms:
            alike[layer.work, layer.flops, layer.bytes].append(layer)
    return list(alike.values())


@chart("The roofline: each layer's rate against its FLOPs for a byte")
def roofline(axes: Axes, found: Explanation) -> None:
    set_size(axes, height=260, left=56)
    axes.set(xscale="log", yscale="log", xlabel="FLOPs for a byte", ylabel="TFLOP/s")
    for alike in points(found):
        first, ms = alike[0], sum(layer.ms or 0 for layer in alike)
        flops, size = first.flops or 0, 5 + 22 * (ms / (found.ms or ms)) ** 0.5
        said = tip(f"{len(alike)} × {in_full(first.block or first.name)}: {format_ms(ms)} ms")
        at = flops / first.bytes, len(alike) * flops / (ms / 1000) / _TERA
        axes.plot(*at, "o", color=COLOURS[first.work], ms=size, alpha=0.6, mew=0, gid=said)
    left, right = axes.get_xlim()
    bandwidth = (found.peaks.bytes_per_second or 0) / _TERA
    for precision, peak in found.peaks.flops_per_second.items() if bandwidth else ():
        top, ridge = peak / _TERA, peak / _TERA / bandwidth
        start, end = min(left, ridge / 2), max(right, ridge * 2)
        axes.plot([start, ridge, end], [start * bandwidth, top, top], color=MUTED, lw=1.2)
        axes.text(end, top * 1.06, precision, color=MUTED, ha="right", va="bottom")
    axes.margins(0.12)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())
    axes.grid()
