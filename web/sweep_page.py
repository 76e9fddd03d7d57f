"""The chart of a sweep's page, `templates/sweep.html`."""

from matplotlib.axes import Axes

from trtq.service.decisions.sweep.result import Sweep
from trtq.web.svg import BAD, FIRST, GOOD, MUTED, chart, set_size


@chart("Throughput against latency, with the frontier")
def frontier(axes: Axes, sweep: Sweep) -> None:
    """Each trial shows its number in the page's table, since the names are long."""
    points = [
        (trial.latency_ms, trial.throughput, number, trial)
        for number, trial in enumerate(sweep.trials, 1)
        if trial.latency_ms and trial.throughput
    ]
    set_size(axes, height=260, left=78)
    best = sorted((x, y) for x, y, _, trial in points if trial.on_frontier)
    axes.plot([x for x, _ in best], [y for _, y in best], color=FIRST, lw=1.5)
    for x, y, number, trial in points:
        won = trial.name == sweep.winner
        colour = GOOD if won else FIRST if trial.on_frontier else MUTED
        axes.plot(x, y, "x" if trial.dropped else "o", color=colour, markersize=10 if won else 6)
        if trial.on_frontier or won or len(points) <= 16:
            label = axes.annotate(str(number), (x, y), (0, 8), textcoords="offset points")
            label.set(ha="center", color=colour)
    if sweep.max_latency_ms:
        axes.axvline(sweep.max_latency_ms, color=BAD, lw=1, linestyle="--")
    axes.margins(0.1)
    axes.grid()
    axes.locator_params(nbins=5)
    axes.yaxis.set_major_formatter(lambda rate, _: f"{rate:,.0f}" if rate >= 10 else f"{rate:g}")
    axes.set(xlabel="latency, ms", ylabel="samples a second")
