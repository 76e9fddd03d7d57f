"""Two sides and what sets them apart, for people."""

from trtq.cli.render.points import point_changes
from trtq.cli.render.terminal import Row, facts, line, ms, notes, section, size, status
from trtq.service.rounds.result import Comparison, Side
from trtq.shared.model.requirements import format_metric
from trtq.shared.units import format_seconds

_MOST_LAYERS = 5


def _side(role: str, side: Side) -> Row:
    outputs = {True: "verified", False: "wrong", None: ""}[side.verified]
    return [
        side.label if side.label.startswith(role) else f"{role} {side.label}",
        ms(side.ms),
        len(side.rounds),
        sum(side.set_aside.values()) or None,
        "" if side.build_seconds is None else format_seconds(side.build_seconds),
        size(side.engine_bytes),
        size(side.memory_bytes),
        outputs,
    ]


def comparison(result: Comparison) -> None:
    line(status(result.verdict), ": ", result.reason)
    section(
        ["", "ms>", "rounds>", "set aside>", "build>", "engine>", "GPU memory>", "outputs"],
        [_side("baseline", result.baseline), _side("candidate", result.candidate)],
    )
    # A data set or a requirement shows that the user cares about metrics.
    if result.baseline.key_metrics or result.candidate.key_metrics:
        sides = result.baseline.metrics, result.candidate.metrics
        rows = [
            [name, *(format_metric(name, side[name]) if name in side else "" for side in sides)]
            for name in sides[0] | sides[1]
        ]
        section(["metric", "baseline>", "candidate>"], rows)
    causes(result)
    line()
    notes(result.notes)
    other_model = any(difference.group == "model" for difference in result.differences)
    if result.verdict == "broken" and other_model and not result.candidate.failure:
        line("If the model is meant to give other outputs, add --ignore-outputs.")


def causes(result: Comparison) -> None:
    """The change at each point, what differs between the sides, and the layers behind a change."""
    point_changes(result.points)
    rows = [[d.name, d.baseline, d.candidate] for d in result.differences]
    section(["what differs", "baseline", "candidate"], rows)
    if result.layers and result.times_differ and result.verdict != "same":
        rows = [
            [ms(g.baseline_ms), ms(g.candidate_ms), f"{g.share:.0%}", g.label]
            for g in result.layers[:_MOST_LAYERS]
        ]
        rows += [["", "", f"{part.share:.0%}", part.label] for part in result.beyond(_MOST_LAYERS)]
        section(["baseline ms>", "candidate ms>", "of the change>", "layers that moved most"], rows)
        facts([("note", result.layer_caveat)])
