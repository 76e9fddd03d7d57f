"""Starts a job's runner before the job exists, so that their imports overlap.

A command calls this before it imports the store, which takes as long as a runner's whole start.
So nothing here may import `storage` or `service`.
"""

from trtq.shared.model.routing import Gpu, Route
from trtq.shared.model.runtimes import ONNXRUNTIME
from trtq.shared.settings import Settings
from trtq.shared.values import Json
from trtq.workers.host.offers import local_offers
from trtq.workers.process import Runners, installation_for

_started: dict[Gpu | None, Runners] = {}


def start_runner(flags: Json, runtime: str | None) -> None:
    """Takes the command's flags of `Settings`. Does nothing where other machines run the jobs."""
    settings = Settings.load(**flags)
    if settings.broker_url or settings.server_url:
        return
    route = Route(tensorrt=(runtime or settings.options.get("runtime")) != ONNXRUNTIME.name)
    offers = local_offers(settings.home, settings.slots)
    if offer := next(filter(route.admits, offers), None):
        runners = _started[offer.gpu] = runners_for(offer.gpu)
        runners.prepare(installation_for(route, offer, settings.home))


def runners_for(gpu: Gpu | None) -> Runners:
    """Those that were started for this GPU, if any were. The caller closes them."""
    return _started.pop(gpu, None) or Runners(gpu)
