"""Comparisons, suites, baselines, bisection and sweeps."""

from trtq.client.running import Running


class Deciding(Running):
    pass
