"""The chart of a load test's page, `templates/capacity.html`."""

from matplotlib.axes import Axes

from trtq.service.decisions.capacity.result import Capacity, DeviceCapacity
from trtq.web.svg import BAD, FIRST, GOOD, MUTED, chart, set_size

_HEADROOM = 2
"""The axis ends at this multiple of the limit, since an overloaded run's latency has no bound."""


@chart("Latency against load")
def curve(axes: Axes, found: Capacity, answer: DeviceCapacity) -> None:
    set_size(axes, height=240, left=56)
    top = _HEADROOM * max(found.limit_ms, answer.curve[0].percentile_ms)
    rates = [point.requests_per_second for point in answer.curve]
    for name, colour, times in (
        (f"p{found.percent:g}", FIRST, [point.percentile_ms for point in answer.curve]),
        ("median", MUTED, [point.median_ms for point in answer.curve]),
    ):
        axes.plot(rates, [min(ms, top) for ms in times], "o-", color=colour, ms=4, label=name)
    axes.axhline(found.limit_ms, color=BAD, lw=1, linestyle="--")
    if answer.requests_per_second:
        axes.axvline(answer.requests_per_second, color=GOOD, lw=1)
    axes.legend(frameon=False, labelcolor="linecolor", loc="upper left")
    axes.grid()
    axes.locator_params(nbins=5)
    axes.xaxis.set_major_formatter(lambda rate, _: f"{rate:,.0f}")
    axes.set(xlabel="requests a second", ylabel="latency, ms", xlim=0, ylim=(0, top * 1.03))
