"""The checks by which a traced graph refuses sizes that its module takes."""

from __future__ import annotations

from graphwright.errors import UnsupportedError
from graphwright.ir import Graph

BRANCH = "the branch that was traced at"
FIXED = "the size that Python fixed at"


class FixedSizeError(UnsupportedError):
    """The model takes only one value of a size that was to vary."""


def limits_of(graph: Graph) -> list[str]:
    """What the graph demands of sizes only because of how it was traced."""
    messages = (node.attrs["message"] for node in graph.walk() if node.kind == "Check")
    return list(dict.fromkeys(x for x in messages if x.startswith((BRANCH, FIXED))))
