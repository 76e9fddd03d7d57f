"""Lays out a runner's task on a model, for actions that are called in this process."""

import os
from pathlib import Path

from support import conversion_cases as cases
from trtq.service.planning.models import open_model
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.protocol import Task
from trtq.shared.model.specs import Spec
from trtq.shared.options import Options
from trtq.workers.runner.work import Channel, Work


def task(action, proto, precision):
    """Returns the work, and the path of its model."""
    (folder := Path(action).resolve()).joinpath("model").mkdir(parents=True)
    path = cases.save(proto, folder / "model/model.onnx")
    data, model = (
        cases.calibration_for(proto, folder / "calibration"),
        open_model(path, 2**30).model,
    )
    spec = Spec(
        kind=action,
        requested={"precision": precision},
        model=model,
        plan=plan_shapes(model.inputs, Options()),
        files={f"calibration/{file.name}": "" for file in data.iterdir()},
    )
    channel = Channel(os.open(os.devnull, os.O_WRONLY))
    return Work(Task(action=action, spec=spec, folder=str(folder)), channel), path
