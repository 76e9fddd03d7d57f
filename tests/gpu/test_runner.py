"""Parts of the runner that TensorRT-RTX has the calls for, but that no request to it reaches."""

import subprocess
import sys
import textwrap

import pytest

from trtq.shared.model.protocol import Task
from trtq.workers.host.offers import local_offers
from trtq.workers.process import Installation, runner_environment

pytestmark = pytest.mark.gpu

PRELUDE = """
import os, sys
from trtq.shared.model.protocol import *
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.work import Channel
from trtq.workers.runner.work import Work
work = Work(Task.model_validate_json(sys.argv[1]), Channel(os.dup(2)))
"""


@pytest.fixture
def in_runner(client, cases, tmp_path):
    run = client.build(cases / "linear.onnx", save_engine="engine.plan")
    [offer, *_], spec = local_offers(client.settings.home), client.engine(run.id).spec
    (tmp_path / "model").mkdir()
    (tmp_path / spec.model.entry).write_bytes((cases / "linear.onnx").read_bytes())
    toolchain = offer.toolchains[0]
    task = Task(
        action="build",
        spec=spec,
        folder=str(tmp_path),
        toolchain=toolchain,
        gpu=offer.gpu,
        use_cache=True,
    )

    def run_script(script):
        source = PRELUDE + textwrap.dedent(script) + "\nos._exit(0)"
        environment = runner_environment(Installation(toolchain), offer.gpu)
        command = [sys.executable, "-c", source, task.model_dump_json()]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout.strip()

    return run_script


def test_an_output_allocator_gives_the_same_output_as_a_fixed_buffer(in_runner):
    printed = in_runner("""
        from trtq.workers.runner.tensorrt.session import Execution, JobEngine, feed_for
        loaded = JobEngine.from_file(TensorRT(work), "engine.plan")
        execution = Execution(loaded, feed_for(work, loaded)[1])
        fixed = execution.infer()["y"]
        del execution.outputs["y"]
        execution.context.set_tensor_address("y", 0)
        execution.bind_output("y", (4, -1))
        print((execution.infer()["y"] == fixed).all(), execution.capture())
    """)
    assert printed == "True the size of 'y' depends on the data"


def test_timing_caches_are_saved_loaded_and_combined(in_runner):
    printed = in_runner("""
        import shutil
        from trtq.workers.runner.tensorrt import build
        from trtq.workers.runner.tensorrt import timing_cache
        build.build(work)
        shutil.copy(CACHE_OUT, CACHE_IN)
        shutil.move(CACHE_OUT, CACHE_OTHER)
        timing_cache.merge(work)
        print(os.path.getsize(CACHE_OUT) >= os.path.getsize(CACHE_IN) > 0)
        open(CACHE_IN, "wb").write(os.urandom(200))
        try:
            build.build(work)
        except Exception as error:
            print(error.kind)
    """)
    assert printed.split() == ["True", "cache_rejected"]
