"""The command that searches for a faster engine."""

import shlex
from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import FILE, Call, name_flag
from trtq.cli.flags import option_flags, run_command
from trtq.cli.render.runs import naming
from trtq.cli.render.terminal import Row, line, notes, section, text
from trtq.service.decisions.optimize import OPTIMIZE_BUILDS
from trtq.service.decisions.optimize.result import Answer, Effect, Optimization
from trtq.service.decisions.repetition import flags_of
from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.options import AccuracyOptions
from trtq.shared.text import counted
from trtq.shared.units import format_change, format_interval


@run_command(
    "trtq optimize model.onnx --dim batch=32 --name prod -o faster.onnx",
    "trtq optimize model.onnx --dim batch=1:8:32 --precision fp16 --exact",
    "trtq optimize model.onnx --calibration-data data/ --inputs data/ --require 'cosine>=0.99'",
    options=option_flags(*deciding.SHOWN_GROUPS, AccuracyOptions, without=("rewrite",)),
)
@click.argument("model", type=FILE)
@click.option("-o", "--output", metavar="FILE", help="Write the best engine's ONNX model.")
@click.option(
    "--exact", is_flag=True, help="Leave out rewrites that approximate, such as tanh_gelu."
)
@name_flag
@deciding.max_builds_flag(OPTIMIZE_BUILDS)
@deciding.threshold_flag
def optimize(call: Call, **flags: Any) -> int:
    """Search for rewrites of MODEL's graph, and a precision, that make its engine faster.

    Each candidate is verified against MODEL. The winner is confirmed against the plain engine on
    fresh paired rounds. If nothing wins, the plain engine is returned.

    Exits with 0 once the returned engine is verified, also when nothing was kept.
    """
    if flags["output"]:
        from trtq.client.outputs import check_graph_output

        if flags["each"]:
            raise BadInput("-o needs one result.", "leave it out; trtq download writes a job's")
        check_graph_output(flags["output"], flags["model"])
    return deciding.search(call, "optimize", "onnx", flags, lambda found: found.job_id)


def _row(effect: Effect) -> Row:
    return [
        text(effect.name, "bold green" if effect.kept else ""),
        "" if effect.change is None else format_change(effect.change),
        format_interval(effect.interval) if effect.interval else "",
        "kept" if effect.kept else "",
        effect.problem or effect.verdict,
    ]


def _render_answer(answer: Answer) -> None:
    word = {"plain": "no gain"}.get(answer.outcome, answer.outcome)
    style = {"faster": "green", "failed": "bold red"}.get(answer.outcome, "yellow")
    line(f"{answer.label}: " * bool(answer.label), text(word, style), ": ", answer.reason)
    for title, effects in (("rewrite", answer.rewrites), ("setting", answer.settings)):
        section([title, "time>", "95% interval", "", ""], [_row(effect) for effect in effects])
    ends: list[Row] = [
        [format_shapes(end.shapes), "" if end.change is None else format_change(end.change)]
        for end in answer.ends
    ]
    section(["end of the range", "time>"], ends)
    line()
    notes(answer.notes)
    if answer.job_id and not answer.rewrites:
        line("No rewrite matches this model.")
    if answer.relative_error is not None and answer.plain_error is not None:
        plain = f"; the plain engine's is {answer.plain_error:.1e}" * (answer.outcome == "faster")
        line(
            f"Its relative error against the original model is {answer.relative_error:.1e}{plain}."
        )
    if answer.job_id and answer.options:
        line(f"These flags repeat it with no search: {shlex.join(flags_of(answer.options))}")
    line(f"The search tried {counted(len(answer.candidates), 'candidate')}.")


@deciding.renderer.register
def _render(result: Optimization, writing: bool = False) -> None:
    for answer in result.answers:
        _render_answer(answer)
    if result.naming:
        naming(result.naming)
    if result.job_id and not writing:
        download = f"trtq download {result.id[:8]} -o FILE"
        if result.engine_id:
            line(f"{download} writes its engine.")
        line(f"{download} --part onnx writes its model, and --part config its options.")
