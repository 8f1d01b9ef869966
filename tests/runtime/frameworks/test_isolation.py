"""A crash or a hang in another project's code becomes an error."""

import os
import signal

import numpy as np
import pytest

from graphwright.runtime.frameworks.isolation import CrashError, Isolated, call_isolated


def test_the_child_keeps_its_state_and_passes_on_errors():
    seen = []
    child = Isolated("it", lambda x: seen.append(1 / x) or np.array(seen))
    child(1)
    with pytest.raises(ZeroDivisionError):
        child(0)
    assert child(2).tolist() == [1, 0.5]
    assert not seen


def test_a_crash():
    child = Isolated("the library", lambda: os.kill(os.getpid(), signal.SIGSEGV))
    for _ in range(2):
        with pytest.raises(CrashError, match=r"the library crashed \(Segmentation"):
            child()


def test_a_hang():
    with pytest.raises(CrashError, match="did not finish"):
        call_isolated("the library", lambda: sum(range(1 << 60)), cpu_seconds=0.05)


def test_the_child_ends_with_its_owner():
    child = Isolated("it", os.getpid)
    process = child()
    del child
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
