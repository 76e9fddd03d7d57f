import signal
import time
from typing import Annotated

import pytest
from pydantic import AfterValidator, TypeAdapter

from trtq.cli.common import interrupt


def test_an_interrupt_within_pydantic_is_raised_once_that_has_returned():
    def signalled(value):
        signal.raise_signal(signal.SIGUSR1)
        return value

    before, validated = signal.signal(signal.SIGUSR1, interrupt), []
    try:
        with pytest.raises(KeyboardInterrupt):
            validated.append(
                TypeAdapter(Annotated[int, AfterValidator(signalled)]).validate_python(1)
            )
            time.sleep(30)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert validated == [1]
