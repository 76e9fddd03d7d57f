"""Checks --input-values, and that no input which needs them is left to chance."""

from collections.abc import Sequence

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import shell_pair
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.options import Options


def check_values(options: Options, inputs: Sequence[Tensor], plan: ShapePlan) -> None:
    """What is generated must not set the amount of work: a length of 1 would time next to none."""
    given = options.input_values
    if options.inputs and not options.verify_range:
        if given:
            raise BadInput("--inputs and --input-values were both given.", "use one of them")
        return
    open_ = {tensor.name: tensor for tensor in inputs if not tensor.holds_shape}
    for name, numbers in given.items():
        from trtq.shared.formats.arrays import filled

        if name not in open_:
            problem = f"--input-values cannot fill '{name}'.{suggest(name, list(open_))}"
            raise BadInput(problem, f"one of {describe(open_.values())}")
        filled(open_[name], plan.shapes[name], numbers)
    filled_in = {*given, *options.raw_inputs}
    if missing := [t for t in inputs if t.sets_work and t.name not in filled_in]:
        flags = " ".join(f"--input-values {shell_pair(t.name, '=', 'N')}" for t in missing)
        raise BadInput(
            f"how much the model computes depends on the values of {describe(missing)}, so trtq "
            "does not make them up.",
            f"add {flags}" + ", or give all inputs with --inputs" * (not options.verify_range),
        )
