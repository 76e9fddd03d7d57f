"""The operations that `Client` has no method for: steps that a remote client takes on its way."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from trtq.service.context import Context
from trtq.service.control import require_own
from trtq.service.decisions.running import decision_json
from trtq.service.progress import Followers
from trtq.service.suites.runs import cut_short, suite_run_id
from trtq.service.waiting import RunProgress
from trtq.shared.api.messages import LONGEST_POLL_SECONDS, MOST_FILES, Sha256
from trtq.shared.api.operations import ApiOperation, Method
from trtq.shared.errors import BadInput
from trtq.shared.model.access import Caller, Role
from trtq.shared.values import Json
from trtq.web.api.files import check_size


def _route(route: str, role: Role) -> Callable[[Method], Method]:
    return lambda method: ApiOperation(method, route, role).marks(method)


class RemoteSteps:
    def __init__(self, context: Context, followers: Followers) -> None:
        self._context, self._followers = context, followers

    @_route("GET /caller", Role.READ)
    def caller(self) -> Caller:
        """The name and role of the token that this request came with."""
        return self._context.caller

    @_route("POST /files/missing", Role.SUBMIT)
    def missing_files(
        self,
        sizes: Annotated[
            dict[Sha256, Annotated[int, Field(ge=0, lt=2**63)]], Field(max_length=MOST_FILES)
        ],
    ) -> list[str]:
        """Of these files, given as sizes by hash, those that have to be uploaded."""
        artifacts = self._context.store.artifacts
        missing = [digest for digest, size in sizes.items() if artifacts.blobs.size(digest) != size]
        check_size(self._context, max((sizes[digest] for digest in missing), default=0))
        artifacts.touch(sizes.keys() - missing)  # So that gc leaves them until the run is saved.
        return missing

    @_route("GET /runs/{id}/progress", Role.READ)
    def progress(
        self,
        id: str,
        after: int = 0,
        log: bool = False,
        seen: str = "",
        wait: Annotated[float, Field(ge=0)] = 0,
    ) -> RunProgress:
        """What a run or job is doing, and its log after the line whose `seq` is `after`.

        With `wait`, the answer comes once there is a new line, the `state` is no longer `seen`, or
        that many seconds have passed, 20 at most. `log` adds TensorRT's own lines.
        """
        found = self._context.store.records.find(id)
        wait = min(wait, LONGEST_POLL_SECONDS)
        return self._followers.progress(self._context, found, after, log, seen, wait)

    @_route("GET /runs/{id}/decision", Role.READ)
    def decision(self, id: str) -> Json:
        """What a comparison, suite, sweep or search concluded, or why it concluded nothing."""
        store = self._context.store
        run_id = store.records.find(id).run_id
        if store.plans.get(run_id) is None:
            raise BadInput(f"run {run_id[:8]} decides nothing.", f"trtq show {run_id[:8]}")
        if not store.records.activity(run_id).ended:
            raise BadInput(f"run {run_id[:8]} has not ended yet.", f"trtq wait {run_id[:8]}")
        return decision_json(self._context, run_id)

    @_route("POST /suites/{id}/cut-short", Role.SUBMIT)
    def cut_short(self, id: str) -> int:
        """Judges a suite's run now, with the jobs that are left as missing. Gives their number."""
        require_own(self._context, run_id := suite_run_id(self._context.store, id))
        return cut_short(self._context, run_id)
