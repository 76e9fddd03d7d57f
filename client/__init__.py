"""trtq's Python API. The command line is a thin layer over `Client`."""

from typing import TYPE_CHECKING

from trtq.client.api import Client
from trtq.service.exports.repro import Repro
from trtq.service.observer import Observer
from trtq.service.waiting import WaitTimeout
from trtq.shared.errors import BadInput, Exit, NotAllowed, NotFound, TrtqError, Unreachable
from trtq.shared.model.access import NewToken, Token
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.measurements import Accuracy, Benchmark
from trtq.shared.model.names import NameMove
from trtq.shared.model.results import Engine, Job, LogLine, Naming, Run, Support, Worker
from trtq.shared.model.self_test import FeatureCheck, SelfTest
from trtq.storage.caches import Cache
from trtq.storage.gc import Collected
from trtq.storage.records import Activity
from trtq.workers.host.doctor import Finding
from trtq.workers.host.private_fleet import Service
from trtq.workers.host.toolchains import InstalledToolchain

if TYPE_CHECKING:
    from trtq.service.decisions.bisect.result import Bisection
    from trtq.service.decisions.locate.result import Location
    from trtq.service.decisions.repair.result import Repair
    from trtq.service.decisions.shrink.result import Shrinking
    from trtq.service.decisions.suite.result import CellResult, SuiteResult
    from trtq.service.decisions.sweep.result import Sweep
    from trtq.service.rounds.result import Comparison
    from trtq.shared.formats.triton import TritonExport, TritonModel
    from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule

__all__ = [
    "Accuracy",
    "Activity",
    "BadInput",
    "Baseline",
    "Benchmark",
    "Bisection",
    "Cache",
    "CellResult",
    "Client",
    "Collected",
    "Comparison",
    "Engine",
    "Exit",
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


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a type on first use, if most commands do not need it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from trtq.client import late_types

        return getattr(late_types, name)
