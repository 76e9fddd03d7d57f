"""How a spare runner uses its time. The stages play a CUDA driver, since there is none here."""

import os
import sys

import pytest

from trtq.shared.errors import JobFailure
from trtq.workers.runner.dispatch import get_ready


@pytest.fixture
def send_task(monkeypatch):
    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin, os.fdopen(writer, "wb", buffering=0) as worker:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield lambda: worker.write(b"{}\n")


def test_a_runner_leaves_off_preparing_once_its_task_has_come(send_task):
    done = []

    def preload():
        for stage in range(4):
            done.append(stage)
            if stage == 1:
                send_task()
            yield

    assert get_ready(preload())
    assert done == [0, 1]


def test_a_runner_whose_task_is_there_from_the_start_prepares_nothing(send_task):
    done = []
    send_task()
    assert get_ready(done.append(stage) for stage in range(4))
    assert not done


@pytest.mark.parametrize(
    ("error", "has_task", "goes_on"),
    [
        (JobFailure("cuda", "CUDA failed."), False, False),
        (JobFailure("cuda", "CUDA failed."), True, True),
        (ImportError("no such package"), False, True),
    ],
)
def test_only_a_spare_whose_driver_did_not_start_ends(send_task, error, has_task, goes_on):
    def preload():
        yield
        if has_task:
            send_task()
        raise error

    assert get_ready(preload()) is goes_on
