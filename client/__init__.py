"""trtq's Python API. The command line is a thin layer over `Client`."""

from trtq.client.decisions import Deciding
from trtq.client.doctor import Finding
from trtq.client.operating import Operating
from trtq.client.private_fleet import Service
from trtq.client.reporting import Reporting
from trtq.client.repro import Repro
from trtq.client.session import Observer, WaitTimeout
from trtq.client.toolchains import InstalledToolchain
from trtq.shared.errors import BadInput, Exit, NotFound, TrtqError, Unreachable
from trtq.shared.measurements import Accuracy, Benchmark
from trtq.shared.results import Engine, Job, LogLine, Run, Support, Worker
from trtq.storage.caches import Cache
from trtq.storage.gc import Collected
from trtq.storage.records import Activity

__all__ = [
    "Accuracy",
    "Activity",
    "BadInput",
    "Benchmark",
    "Cache",
    "Client",
    "Collected",
    "Engine",
    "Exit",
    "Finding",
    "InstalledToolchain",
    "Job",
    "LogLine",
    "NotFound",
    "Observer",
    "Repro",
    "Run",
    "Service",
    "Support",
    "TrtqError",
    "Unreachable",
    "WaitTimeout",
    "Worker",
]


class Client(Deciding, Reporting, Operating):
    """Does all that the `trtq` command does, and returns typed results."""
