"""The order of the sampler's CUDA calls, against a double of the driver. It shows no real speed."""

from types import SimpleNamespace

import pytest
from cuda.bindings import driver as real

from trtq.runtime import cuda
from trtq.shared.options import Options
from trtq.workers.runner.tensorrt import sampling

OK = real.CUresult.CUDA_SUCCESS


class Driver:
    """A launch takes 0.42 ms until a second context has been created, and then 0.39 ms."""

    def __init__(self, version=13000, status=OK):
        self.CUDA_VERSION, self.status = version, status
        self.now, self.ms, self.current = 0.0, 0.42, "primary"

    def launch(self):
        assert self.current == "primary"
        self.now += self.ms

    def cuCtxCreate(self, *arguments):
        assert len(arguments) == (3 if self.CUDA_VERSION >= 13000 else 2)
        if not self.status:
            self.ms, self.current = 0.39, "other"
        return self.status, "other"

    def cuCtxGetCurrent(self):
        return OK, self.current

    def cuCtxSetCurrent(self, context):
        self.current = context
        return (OK,)

    def cuEventCreate(self, flags):
        return OK, SimpleNamespace()

    def cuEventRecord(self, event, stream):
        event.at = self.now
        return (OK,)

    def cuEventElapsedTime(self, start, end):
        return OK, end.at - start.at

    def __getattr__(self, name):
        assert hasattr(real, name)
        return lambda *_: (OK, 0)


def sample(driver, monkeypatch, switched=False, as_loaded=False, **options):
    for module in (cuda, sampling):
        monkeypatch.setattr(module, "driver", driver)
    execution = SimpleNamespace(launch=driver.launch, stream=0, wait=lambda: None)
    options = Options(iterations=50, **options)
    return sampling.sample([execution], options, True, switched, lambda: None, as_loaded)


@pytest.mark.parametrize("version", [12060, 13000])
def test_samples_are_taken_after_the_switch_and_both_speeds_are_kept(monkeypatch, version):
    sampled = sample(Driver(version), monkeypatch)
    assert list(sampled.series["compute"]) == pytest.approx([0.39] * 50)
    assert dict(sampled.two_speeds) == pytest.approx({"as_loaded_ms": 0.42, "switched_ms": 0.39})
    assert sampled.not_switched is None


def test_latency_as_loaded_is_sampled_before_the_switch_on_request(monkeypatch):
    assert not sample(Driver(), monkeypatch).as_loaded
    sampled = sample(Driver(), monkeypatch, as_loaded=True)
    assert list(sampled.as_loaded) == pytest.approx([0.42] * 50)
    assert list(sampled.series["compute"]) == pytest.approx([0.39] * 50)
    assert not sample(Driver(), monkeypatch, switched=True, as_loaded=True).as_loaded


def test_state_is_switched_even_with_no_warm_up(monkeypatch):
    sampled = sample(Driver(), monkeypatch, warmup_ms=0)
    assert (sampled.series["compute"][0], sampled.two_speeds) == (pytest.approx(0.39), None)


def test_state_that_was_switched_in_an_earlier_turn_takes_one_warm_up_and_no_context(monkeypatch):
    driver = Driver(status=real.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
    sampled = sample(driver, monkeypatch, switched=True)
    assert (sampled.not_switched, sampled.two_speeds) == (None, None)
    assert driver.now == pytest.approx(200 + 50 * 0.42 + 60, abs=25)


def test_context_that_cannot_be_created_is_named(monkeypatch):
    sampled = sample(Driver(status=real.CUresult.CUDA_ERROR_OUT_OF_MEMORY), monkeypatch)
    assert (sampled.not_switched, sampled.two_speeds) == ("CUDA_ERROR_OUT_OF_MEMORY", None)
