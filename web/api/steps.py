"""The operations that `Client` has no method for: steps that a remote client takes on its way."""

from collections.abc import Callable
from typing import Annotated, Any

from flask import current_app
from pydantic import Field

from trtq.service.context import Context
from trtq.service.decisions.running import decision_json
from trtq.service.waiting import Followers, RunProgress
from trtq.shared.api.messages import LONGEST_POLL_SECONDS, MOST_FILES, Sha256
from trtq.shared.api.operations import ApiOperation
from trtq.shared.errors import BadInput
from trtq.shared.model.access import Caller, Role
from trtq.shared.values import Json
from trtq.web.api.files import check_size
from trtq.web.api.requests import Count

STEPS: list[ApiOperation] = []


def _step(route: str, role: Role) -> Callable[[Callable[..., Any]], None]:
    return lambda function: STEPS.append(ApiOperation(function, route, role))


@_step("GET /caller", Role.READ)
def caller(context: Context) -> Caller:
    """The name and role of the token that this request came with."""
    return context.caller


@_step("POST /files/missing", Role.SUBMIT)
def missing_files(
    context: Context, sizes: Annotated[dict[Sha256, Count], Field(max_length=MOST_FILES)]
) -> list[str]:
    """Of these files, given as sizes by hash, those that have to be uploaded."""
    artifacts = context.store.artifacts
    missing = [digest for digest, size in sizes.items() if artifacts.blobs.size(digest) != size]
    check_size(context, max((sizes[digest] for digest in missing), default=0))
    artifacts.touch(sizes.keys() - missing)  # So that gc leaves them until the run is saved.
    return missing


@_step("GET /runs/{id}/progress", Role.READ)
def progress(
    context: Context,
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
    found = context.store.records.find(id)
    wait = min(wait, LONGEST_POLL_SECONDS)
    followers: Followers = current_app.extensions["followers"]
    return followers.progress(context, found, after, log, seen, wait)


@_step("GET /runs/{id}/decision", Role.READ)
def decision(context: Context, id: str) -> Json:
    """What a comparison, suite, sweep or search concluded, or why it concluded nothing."""
    store = context.store
    run_id = store.records.find(id).run_id
    if store.plans.get(run_id) is None:
        raise BadInput(f"run {run_id[:8]} decides nothing.", f"trtq show {run_id[:8]}")
    if not store.records.activity(run_id).ended:
        raise BadInput(f"run {run_id[:8]} has not ended yet.", f"trtq wait {run_id[:8]}")
    return decision_json(context, run_id)
