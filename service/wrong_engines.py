"""Keeps an engine that a check has found wrong from being handed on."""

from trtq.shared.errors import WrongEngine
from trtq.shared.model.results import Engine


def refuse_wrong(engine: Engine) -> None:
    if job := engine.found_wrong_by:
        raise WrongEngine(
            f"the engine {engine.id[:8]} gave wrong outputs in job {job[:8]}.",
            f"trtq show {job[:8]}; for a bug report, trtq download {engine.id[:8]} --part "
            "wrong-engine -o FILE",
        )
