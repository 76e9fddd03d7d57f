"""The public types that most commands do not need. This is imported when one of them is."""

# ruff: noqa: F401
from trtq.service.decisions.bisect.result import Bisection
from trtq.service.decisions.locate.result import Location
from trtq.service.decisions.repair.result import Repair
from trtq.service.decisions.shrink.result import Shrinking
from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.decisions.sweep.result import Sweep
from trtq.service.rounds.result import Comparison
from trtq.shared.formats.triton import TritonExport, TritonModel
from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule
