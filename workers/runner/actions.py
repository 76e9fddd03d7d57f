"""Finds the code of each action. Imports are late, so that a task waits only for what it needs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from trtq.shared.model.protocol import Report, Task
from trtq.shared.options import Options
from trtq.workers.runner.work import Work


def preload(package: str, on_gpu: bool) -> Iterator[None]:
    """Does what a task is likely to need, and yields where it may stop. Creates no CUDA context."""
    import_module(package)
    yield  # A build, a reference or a conversion needs no more.
    if package == "onnxruntime":
        import trtq.workers.runner.onnxruntime.session
    elif on_gpu:
        from trtq.runtime import cuda

        yield
        with ThreadPoolExecutor(1) as thread:
            started = thread.submit(cuda.start_driver)
            import trtq.workers.runner.tensorrt.session  # noqa: F401

            _compile_validators()
        started.result()
    _compile_validators()


def _compile_validators() -> None:
    for value in (Task, Options, Report):
        value.model_rebuild()


def action_of(task: Task) -> Callable[[Work], None]:
    match task.action:
        case "benchmark" if task.toolchain:
            from trtq.workers.runner.tensorrt.session import benchmark_engine as action
        case "benchmark":
            from trtq.workers.runner.onnxruntime.session import benchmark_model as action
        case "check":
            from trtq.workers.runner.tensorrt.checking import check as action
        case "build":
            from trtq.workers.runner.tensorrt.build import build as action
        case "merge":
            from trtq.workers.runner.tensorrt.timing_cache import merge as action
        case "refit":
            from trtq.workers.runner.tensorrt.refit import refit as action
        case "reference":
            from trtq.workers.runner.onnxruntime.oracle import reference as action
        case "convert":
            from trtq.workers.runner.conversion.action import convert as action
        case "survey":
            from trtq.workers.runner.conversion.survey import survey as action
        case "cut":
            from trtq.workers.runner.cutting.action import cut as action
    return action
