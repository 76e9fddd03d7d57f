"""The statistics behind verdicts. docs/verdict-method.md gives the method and its error rates."""

from trtq.shared.judging.bisection import Outcome, Search, next_probe
from trtq.shared.judging.interval import Estimate, SpreadSource, estimate
from trtq.shared.judging.layers import Layer, LayerGroup, TimedLayer, attribute
from trtq.shared.judging.pareto import Point, best_under, frontier
from trtq.shared.judging.policy import Policy
from trtq.shared.judging.shifts import Drift, Shift, Trend, find_shifts
from trtq.shared.judging.spread import Rounds, Spread, spread_of
from trtq.shared.judging.stopping import Step, next_step
from trtq.shared.judging.suite import Cell, judge_all
from trtq.shared.judging.trtexec import TrtexecRound, parse_times, read_folder, read_times
from trtq.shared.judging.verdict import Judgement, Verdict, judge

__all__ = [
    "Cell",
    "Drift",
    "Estimate",
    "Judgement",
    "Layer",
    "LayerGroup",
    "Outcome",
    "Point",
    "Policy",
    "Rounds",
    "Search",
    "Shift",
    "Spread",
    "SpreadSource",
    "Step",
    "TimedLayer",
    "Trend",
    "TrtexecRound",
    "Verdict",
    "attribute",
    "best_under",
    "estimate",
    "find_shifts",
    "frontier",
    "judge",
    "judge_all",
    "next_probe",
    "next_step",
    "parse_times",
    "read_folder",
    "read_times",
    "spread_of",
]
