"""trtq's Python API. The command line is a thin layer over `Client`."""

from trtq.client.methods.admin import AdminMethods
from trtq.client.methods.decisions import DecisionMethods
from trtq.client.methods.explaining import ExplainingMethods
from trtq.client.methods.host import HostMethods
from trtq.client.methods.shipping import ShippingMethods
from trtq.client.methods.suites import SuiteMethods
from trtq.service.decisions.bisect.result import Bisection
from trtq.service.decisions.capacity.result import Capacity
from trtq.service.decisions.locate.result import Location
from trtq.service.decisions.optimize.result import Optimization
from trtq.service.decisions.repair.result import Repair
from trtq.service.decisions.shrink.result import Shrinking
from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.decisions.sweep.result import Sweep
from trtq.service.explaining.contrast import ExplainedPair
from trtq.service.exports.repro import Repro
from trtq.service.observer import Observer
from trtq.service.rounds.result import Comparison
from trtq.service.waiting import WaitTimeout
from trtq.shared.errors import BadInput, Exit, NotAllowed, NotFound, TrtqError, Unreachable
from trtq.shared.formats.triton import TritonExport, TritonModel
from trtq.shared.model.access import NewToken, Token
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.explanations import Explanation
from trtq.shared.model.measurements import Accuracy, Benchmark
from trtq.shared.model.names import NameMove
from trtq.shared.model.points import Point
from trtq.shared.model.results import Engine, Job, LogLine, Naming, Run, Support, Worker
from trtq.shared.model.self_test import FeatureCheck, SelfTest
from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule
from trtq.storage.caches import Cache
from trtq.storage.gc import Collected
from trtq.storage.records import Activity
from trtq.workers.host.doctor import Finding
from trtq.workers.host.private_fleet import Service
from trtq.workers.host.toolchains import InstalledToolchain

__all__ = [
    "Accuracy",
    "Activity",
    "BadInput",
    "Baseline",
    "Benchmark",
    "Bisection",
    "Cache",
    "Capacity",
    "CellResult",
    "Client",
    "Collected",
    "Comparison",
    "Engine",
    "Exit",
    "ExplainedPair",
    "Explanation",
    "FeatureCheck",
    "Finding",
    "History",
    "HistoryPoint",
    "InstalledToolchain",
    "Job",
    "Location",
    "LogLine",
    "NameMove",
    "Naming",
    "NewToken",
    "NotAllowed",
    "NotFound",
    "Observer",
    "Optimization",
    "Point",
    "Repair",
    "Repro",
    "Run",
    "Schedule",
    "SelfTest",
    "Service",
    "Shrinking",
    "SuiteResult",
    "Support",
    "Sweep",
    "Token",
    "TritonExport",
    "TritonModel",
    "TrtqError",
    "Unreachable",
    "WaitTimeout",
    "WorkEstimate",
    "Worker",
]


class Client(
    ExplainingMethods, ShippingMethods, DecisionMethods, HostMethods, SuiteMethods, AdminMethods
):
    """Does all that the `trtq` command does, and returns typed results."""
