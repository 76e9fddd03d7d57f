"""Comparisons, suites, baselines, bisection and sweeps.

The read-only methods, which save nothing:

    comparison(baseline, candidate, *, threshold=0.02, cell=None) -> Comparison
    cells(suite=None) -> list[HistoryPoint]      the latest point of every suite's cells
    history(cell, *, suite=None, limit=365) -> History
    baselines(name=None, *, history=False) -> list[Baseline]

Those that make a run: compare, compare_paired, run_suite, resume_suite, bisect, locate, sweep.
"""

from trtq.client.running import Running


class Deciding(Running):
    pass
