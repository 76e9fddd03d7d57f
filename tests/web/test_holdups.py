"""What the pages say of a job that waits, and what Retry does for it."""

import re
from dataclasses import replace

import psutil
import pytest

from support import seeding
from support.processes import is_alive, wait_until
from trtq.client import WaitTimeout
from trtq.service.holdups import Holdups
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.storage.queue import NewJob, NewRun


def queue(store, **on):
    job = NewJob(Spec(kind="build"), Route(on=on), "m", 5)
    store.queue.add(run := NewRun("build", "m", "me", {}), [job])
    return run.id


def test_with_no_broker_nothing_waits_for_a_gpu_that_this_machine_lacks(site, client, store):
    client.settings = replace(client.settings, lease=2)
    client.cancel(id := queue(store, gpu="H100"))
    client.retry(id, detach=True)
    [background] = [p.pid for p in psutil.Process().children() if id in p.cmdline()]
    for text in (site.get("/").text, site.get(f"/runs/{id}").text, *client.show(id).notes):
        assert "It needs: gpu=H100" in text and "runs it" not in text
    with pytest.raises(WaitTimeout, match="stays queued, since this machine cannot run it"):
        client.wait(id)
    wait_until(lambda: not is_alive(background), "the background process to leave")
    assert client.run(id).status == "queued"


def test_a_job_behind_a_busy_worker_waits_for_its_turn(site, store):
    store.fleet.register(worker := seeding.offer(), 1)
    for _ in range(2):
        queue(store)
    store.leases.claim(worker)
    queued = site.get("/").text.partition('id="queued"')[2]
    assert re.findall(r'<td class="name">([^<]+)</td>\s*<td class="n">', queued) == ["its turn"]


def test_retry_with_redis_down_names_the_broker_and_keeps_the_job(site, client, store, redis):
    client.cancel(id := queue(store))
    client.settings = replace(client.settings, broker_url=redis.url)
    redis.stop()
    token = client.add_token("me", role="submit").token
    page = site.post(f"/actions/retry/{id}", headers={"Authorization": f"Bearer {token}"})
    assert (page.status_code, client.run(id).status) == (503, "queued")
    assert "use the broker" in page.text and "was saved" in page.text and "store" not in page.text


def test_with_no_worker_at_all_the_page_names_the_command_that_starts_one(client, store):
    queue(store)
    for private, command in (True, "trtq up"), (False, "trtq worker"):
        settings = replace(client.settings, broker_url="redis://unused", private_broker=private)
        client.context.settings = settings
        [found] = Holdups(client.context).in_run(client.run("last").id).values()
        assert found.text == "No worker is running." and command in found.hint
