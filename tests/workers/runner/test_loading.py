import pytest

from trtq.runtime.library import create
from trtq.shared.errors import JobFailure


@pytest.mark.parametrize(
    ("logged", "kind"),
    [
        ("CUDA initialization failure with error: 2. Please check your CUDA", "out_of_memory"),
        ("autotuning: CUDA error 2 allocating 4096-byte buffer", "out_of_memory"),
        ("autotuning: CUDA error 209 allocating 4096-byte buffer", "toolchain"),
        ("Error Code 1: Cuda Runtime (out of memory)", "out_of_memory"),
        ("CUDA initialization failure with error: 222. Please check your CUDA", "toolchain"),
        ("CUDA initialization failure with error: 35. Please check your CUDA", "toolchain"),
    ],
)
def test_a_builder_that_lacks_memory_is_not_blamed_on_the_driver(logged, kind):
    errors = []

    def builder(_logger):
        errors.append(logged)
        raise TypeError("pybind11::init(): factory function returned nullptr")

    with pytest.raises(JobFailure, match="cannot create a builder") as raised:
        create(builder, None, errors)
    assert raised.value.kind == kind
