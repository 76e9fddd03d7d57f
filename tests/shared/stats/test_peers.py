from trtq.service.runs import slow_peers
from trtq.shared.model.measurements import Benchmark
from trtq.shared.model.results import Job


def job(worker, ms, gpu="H100", runtime="tensorrt", shape=(1, 8)):
    benchmark = Benchmark.model_construct(median_ms=ms, shapes={"x": shape})
    return Job.model_construct(
        worker=worker, gpu=gpu, runtime=runtime, model="m", precision="fp32", benchmark=benchmark
    )


def test_gpu_that_is_slower_than_its_peers_is_named():
    [note] = slow_peers([job("a", 1.0), job("b", 1.0), job("c", 1.2)])
    assert note.startswith("c is 20% slower than its H100 peers.")


def test_spread_between_builds_is_not_blamed_on_a_gpu():
    assert slow_peers([job("a", 0.390), job("b", 0.407)]) == ()


def test_one_bad_round_is_not_blamed_on_a_gpu():
    assert slow_peers([job("a", 1.0), *(job("b", ms) for ms in (1.0, 1.0, 2.0))]) == ()


def test_only_the_same_work_on_the_same_kind_of_gpu_is_compared():
    assert slow_peers([job("a", 1.0), job("b", 2.0, gpu="A100"), job("c", 2.0, shape=(2, 8))]) == ()


def test_time_on_the_cpu_says_nothing_of_the_gpu():
    assert slow_peers([job(w, ms, runtime="onnxruntime") for w, ms in (("a", 1), ("b", 2))]) == ()
