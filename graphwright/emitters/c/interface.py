"""What the caller of generated C has to know. Running a stored program needs nothing else."""

from __future__ import annotations

from dataclasses import dataclass

from graphwright.emitters.c.scalars import MAX_RANK, is_native
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array


@dataclass(frozen=True)
class Program:
    """C source, and what its caller must supply. ``templates/c/model.h`` is its interface."""

    source: str
    graph: Graph
    """The graph as the source computes it."""
    weights: list[Array]
    """What to pass to ``gw_model_set_weight``, by index. The arrays may not be dense yet."""
    lasting: frozenset[int]
    """The weights that runs read. The others are needed only while the model is created."""
    bytewise: frozenset[int]
    """The weights that need no alignment, because C only copies their bytes."""
    preparations: list[frozenset[int]]
    """The weights that each step of ``gw_model_prepare`` reads."""
    hosted: list[Node]
    """The nodes that the host must run, by their number in the callback."""
    timed: tuple[Node, ...] = ()
    """The nodes that have timers, in the order of ``gw_timers_attach``."""

    def packing_steps(self) -> list[tuple[int, list[int]]]:
        """Each step of ``gw_model_prepare``, with the weights that it borrows, largest first.

        While it is packed a weight is there twice, so the largest go when there is most room.
        """

        def size(index: int) -> int:
            return self.weights[index].nbytes

        loans = (sorted(used - self.lasting, key=size, reverse=True) for used in self.preparations)
        return sorted(enumerate(loans), key=lambda step: -sum(map(size, step[1])))


def keeps_state(graph: Graph) -> bool:
    """Whether ``graph`` has state and C can hold all of it, so that its code can run streams."""
    if not graph.state or not Ports.of(graph).has_state_last:
        return False
    count = len(graph.state)
    return all(
        is_native(x) and is_native(y) and (x.dtype, x.rank) == (y.dtype, y.rank)
        for x, y in zip(graph.inputs[-count:], graph.outputs[-count:])
    )


def shares_shape(value: Value) -> bool:
    """Whether C learns the shape of ``value`` from the host."""
    return value.has_rank and value.rank <= MAX_RANK


def passed_operands(node: Node) -> list[Value]:
    """What C hands to the host for ``node``, in order."""
    return [x for x in dict.fromkeys(node.reads) if x.data is None and is_native(x)]
