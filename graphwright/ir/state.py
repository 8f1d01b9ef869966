"""State: outputs that are the next call's inputs. The graph itself stays a pure function."""

from __future__ import annotations

from typing import NamedTuple

from graphwright.ir.types import Array


class State(NamedTuple):
    """The output named ``output`` is the next call's ``input``.

    ``first`` is what the first call gets. None stands for zeros, where a free size that no other
    input has is 0: an empty cache.
    """

    output: str
    input: str
    first: Array | None = None
