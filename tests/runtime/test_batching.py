import io
import runpy
import threading
from pathlib import Path

import httpx2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.runtime.batching import Batcher
from trtq.runtime.execution import Buffer
from trtq.runtime.joined import Joined
from trtq.runtime.padding import batch_sizes, padded_shapes
from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import numpy_type, stored_size


def profile(low, high, lengths=(3, 3)):
    return {"x": ((low, lengths[0]), (high, lengths[1]), (high, lengths[1]))}


class Doubling:
    """Its first call waits for `go`, so that the next requests queue."""

    def __init__(self, *profiles):
        self.profiles, self.shapes = profiles, []
        self.entered, self.go = threading.Event(), threading.Event()

    def __call__(self, feed):
        self.entered.set()
        self.go.wait()
        self.shapes.append(feed["x"].shape)
        return {"y": 2 * np.asarray(feed["x"])}

    def prepare(self, *feeds):
        self.shapes += [feed["x"].shape for feed in feeds]


def queued(engine, rows, **settings):
    with Batcher(engine, **settings) as batcher:
        answers = [batcher.submit({"x": rows[0]})]
        engine.entered.wait()
        answers += [batcher.submit({"x": each}) for each in rows[1:]]
        engine.go.set()
    return answers


def test_waiting_requests_share_batches_and_each_gets_its_own_rows():
    engine, rows = Doubling(profile(1, 8)), [np.full((1, 3), n, "f") for n in range(14)]
    answers = queued(engine, rows, max_batch=8)
    assert engine.shapes == [(1, 3), (8, 3), (6, 3)]
    assert all((a.result()["y"] == 2 * row).all() for a, row in zip(answers, rows, strict=True))


def test_another_length_closes_a_batch_unless_it_may_be_padded():
    rows = [np.ones((1, length), "f") for length in (2, 7, 7, 5)]
    queued(engine := Doubling(profile(1, 8, (1, 16))), rows, max_batch=8)
    assert engine.shapes == [(1, 2), (2, 7), (1, 5)]
    answers = queued(engine := Doubling(profile(1, 8, (1, 16))), rows, max_batch=8, pad=True)
    assert engine.shapes == [(1, 2), (3, 8)]
    assert answers[-1].result()["y"].tolist() == [[2] * 5 + [0] * 3]


@pytest.mark.parametrize("settings", [{"max_batch": 9}, {"max_batch": 2, "instances": 0}])
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(BadInput, match="a batcher cannot have"):
        Batcher(Doubling(profile(1, 8)), **settings)


@pytest.mark.parametrize(
    ("dtype", "offsets"),
    [("float32", None), ("int4", None), ("float16", np.arange(6).reshape(2, 3).T)],
)
def test_a_batch_is_written_over_what_a_buffer_held_in_any_type_and_layout(dtype, offsets):
    dtype = numpy_type(dtype)
    buffer = Buffer(dtype, (3, 2), offsets, np.full(stored_size(6, dtype), 0xFF, np.uint8), None)
    buffer.write(Joined([np.array([[1, 2]], dtype), np.array([[3]], dtype)], buffer.shape))
    assert buffer.read().tolist() == [[1, 2], [3, 0], [1, 2]]


def test_without_batches_a_request_of_any_form_goes_as_it_is():
    engine, feed = Doubling(profile(1, 8)), {"x": np.ones((5, 3)), "scale": np.array(2)}
    engine.go.set()
    with Batcher(engine, 1) as alone, Batcher(engine, 8) as joining:
        assert alone.submit(feed).result()["y"].shape == engine.shapes[0] == (5, 3)
        with pytest.raises(BadInput, match="'scale' does not start with the batch"):
            joining.submit(feed).result()


def test_a_bad_request_fails_alone():
    rows = [np.ones(shape, "f") for shape in ((1, 3), (1, 3), (1, 4), (9, 3), (1, 3))]
    answers = queued(Doubling(profile(1, 8)), rows, max_batch=8)
    assert [type(each.exception()) is BadInput for each in answers] == [0, 0, 1, 1, 0]


@given(st.integers(1, 70), st.sampled_from([[(1, 70)], [(70, 70)], [(1, 1), (5, 5), (20, 70)]]))
def test_every_batch_is_padded_to_a_size_that_was_prepared(rows, ranges):
    engine = Doubling(*(profile(*each) for each in ranges))
    with Batcher(engine, 70) as batcher:
        batcher.prepare({"x": np.ones((1, 3))})
    padded = padded_shapes(engine.profiles, {"x": (rows, 3)}, all_axes=False)["x"]
    assert padded in engine.shapes and padded[0] >= rows
    assert len(batch_sizes(engine.profiles, 70)) <= 15


def test_the_example_answers_over_http():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/serve.py")
    (engine := Doubling(profile(1, 8))).go.set()
    np.savez(request := io.BytesIO(), x=np.ones((1, 3), "f"))
    with Batcher(engine, 8) as batcher, example["server_for"](batcher, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        good, bad = (httpx2.post(url, content=each) for each in (request.getvalue(), b"text"))
        server.shutdown()
    assert np.load(io.BytesIO(good.content))["y"].tolist() == [[2] * 3] and bad.status_code == 400
