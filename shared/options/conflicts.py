"""What TensorRT derives from builder options, and those that it cannot honour.

These checks are apart from the options' own validation, which stored requests must still pass.
"""

from collections.abc import Sequence

from trtq.shared.errors import BadInput
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options, flag_of
from trtq.shared.options.declare import member_name
from trtq.shared.values import Json


def with_implied(options: Options) -> Options:
    """Adds what one option needs of another, as trtexec does."""
    implied: Json = {}
    if options.refittable_weights:
        implied["refit_individual"] = True
    if options.strip_weights and not options.takes_other_weights:
        implied["refit_identical"] = True
    if options.dla_core is not None:
        implied["default_device_type"] = "dla"
    unset = {name: value for name, value in implied.items() if getattr(options, name) is None}
    return options.model_copy(update=unset)


def refuse_conflicts(options: Options, inputs: Sequence[Tensor]) -> None:
    some = "refittable_weights" if options.refittable_weights else "refit_individual"
    kinds = ("refittable", "refit_identical", some)
    if len(asked := [flag_of(kind) for kind in kinds if getattr(options, kind)]) > 1:
        raise BadInput(
            f"{' and '.join(asked)} exclude each other: TensorRT keeps only the last that is set.",
            "keep one: --refittable for any weights, --refittable-weights for some, or "
            "--refit-identical for the same ones",
        )
    on_the_host_anyway = {tensor.name for tensor in inputs if tensor.holds_shape}
    for name, location in options.tensor_locations.items():
        if member_name(location) == "host" and name not in on_the_host_anyway:
            raise BadInput(
                f"--tensor-locations cannot put '{name}' on the host: since 10.0, TensorRT keeps "
                "every tensor that is not a shape on the GPU.",
                "leave it out; --include-copies times the copies from and to the host",
            )
