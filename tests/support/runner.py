"""Gives a task straight to a runner, past the checks that planning makes."""

from trtq.shared.model.protocol import Report, Task
from trtq.shared.model.specs import Model, Spec
from trtq.workers.process import Installation, Runner


def build_in_runner(folder, model, toolchain, path=None, gpu=None, **options):
    (folder / "model").mkdir(exist_ok=True)
    (folder / "model/m.onnx").write_bytes(model.read_bytes())
    about = Model(name="m.onnx", files={"model/m.onnx": "0" * 64}, entry="model/m.onnx")
    spec = Spec(kind="build", requested=options, model=about)
    runner = Runner(Installation(toolchain, path and str(path)), gpu)
    try:
        runner.send(
            Task(action="build", spec=spec, folder=str(folder), toolchain=toolchain, gpu=gpu)
        )
        events = runner.events(lambda: None)
        return next(event for event in events if isinstance(event, Report))
    finally:
        runner.stop()
