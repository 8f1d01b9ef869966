"""If, Loop and Check as Python's own statements."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.emitters.program.hints import state_name
from graphwright.emitters.program.tree import Expr, Variable, binary, builtins
from graphwright.ir import Graph, Value
from graphwright.ir.ops.control import is_counted
from graphwright.ir.types import BOOL, INT64, Ints

_COMPARISONS = {
    "Equal": ("==", "!="),
    "Less": ("<", ">="),
    "LessOrEqual": ("<=", ">"),
    "Greater": (">", "<="),
    "GreaterOrEqual": (">=", "<"),
}
"""Each op's operator, and its opposite."""


class Control(Context):
    def emit_Check(self, condition: Value, *, message: str) -> None:
        failed = self._size_test(condition, False) or t.Unary("not", self.tensor(condition))
        self.refuse_if(failed, message)

    def _size_test(self, condition: Value, outcome: bool) -> Expr | None:
        """That ``condition`` is ``outcome``, in plain numbers, if it compares sizes.

        ``torch.export`` follows such a test, but takes one of a tensor to depend on the data.
        """
        node = condition.producer
        if node is None:
            return None
        if node.kind == "Not" or node.op.reshapes:
            return self._size_test(node.inputs[0], outcome != (node.kind == "Not"))
        if node.kind in ("And", "Or"):
            first, second = (self._size_test(operand, outcome) for operand in node.inputs)
            joint = "and" if (node.kind == "And") == outcome else "or"
            return first and second and binary(first, joint, second)
        if node.kind not in _COMPARISONS or node.inputs[0].dtype != INT64:
            return None
        left, right = map(self.number, node.inputs)
        if left is None or right is None:
            return None
        return binary(left, _COMPARISONS[node.kind][not outcome], right)

    def _branch(self, graph: Graph, results: Sequence[Variable]) -> list[t.Statement]:
        with self.nested() as block:
            if graph.failure is not None:
                self.add(t.Raise, builtins.ValueError("the sizes do not suit this branch"))
            else:
                self.lower_nodes(graph.nodes)
                for result, value in zip(results, graph.outputs):
                    self.add(t.Assign, self.result(value), result)
        return block

    def emit_If(self, condition: Value, *, then_branch: Graph, else_branch: Graph) -> None:
        test = self._size_test(condition, True) or self.tensor(condition)
        results = [self.variable(value) for value in self.node.outputs]
        blocks = self._branch(then_branch, results), self._branch(else_branch, results)
        self.add(t.If, test, blocks=blocks)

    def _state(self, initial: Expr, name: str, like: Value | None = None) -> Variable:
        variable = Variable(name, None if like is None else like.type)
        self.add(t.Assign, initial, variable)
        return variable

    def emit_Loop(
        self,
        trips: Value | None,
        going: Value | None,
        *initial: Value,
        body: Graph,
        empty_shapes: tuple[Ints, ...],
    ) -> None:
        index, condition, *carried = body.inputs
        results = self.node.outputs
        states = [
            self._state(self.tensor(x), state_name(like, new), like)
            for x, like, new in zip(initial, carried, body.outputs[1:])
        ]
        for state, inner, outer in zip(states, carried, results):
            self.alias(inner, state)
            self.alias(outer, state)
        stacks = [self._state(t.lift([]), "steps") for _ in results[len(initial) :]]
        start = self.from_numbers(True, BOOL) if going is None else self.tensor(going)
        if going is not None and not (going.has_rank and going.rank == 0):
            start = start.method("reshape", ())
        running = self._state(start, "running", condition)
        self.alias(condition, running)
        limit = None if trips is None else self.number(trips) or self.let(self.item(trips), "trips")
        counted = limit is not None and is_counted(going, body)
        step = Variable("step") if counted else self._state(t.Literal(0), "step")

        with self.nested() as block:
            self.add(t.Assign, self.from_numbers(step, INT64), self.variable(index))
            self.lower_nodes(body.nodes)
            for stack, value in zip(stacks, body.outputs[1 + len(initial) :]):
                self.add(t.Evaluate, stack.method("append", self.tensor(value)))
            updates = [(state, self.tensor(new)) for state, new in zip(states, body.outputs[1:])]
            if not counted:
                flag = body.outputs[0]
                is_scalar = flag.has_rank and flag.rank == 0
                test = self.tensor(flag) if is_scalar else self.tensor(flag).method("reshape", ())
                updates.append((running, test))
            # All at once, since one new state may be another's old one.
            if changes := [(state, new) for state, new in updates if new is not state]:
                targets, values = zip(*changes)
                self.add(t.Unpack, values, *targets)
            if not counted and (limit is not None or index.uses):
                self.add(t.Assign, step + 1, step)
        if counted:
            self.add(t.For, builtins.range(limit), step, blocks=(block,))
        else:
            test = running if limit is None else binary(binary(step, "<", limit), "and", running)
            self.add(t.While, test, blocks=(block,))
        for stack, value, shape in zip(stacks, results[len(initial) :], empty_shapes):
            self._stack(stack, value, shape)

    def _stack(self, steps: Variable, value: Value, empty_shape: Ints) -> None:
        target = (self.variable(value),)
        stacked = t.Assign(self.arrays.stack(steps), self.node, target)
        if value.has_rank and isinstance(value.shape[0], int) and value.shape[0]:
            self.block.append(stacked)
            return
        nothing = self.make(self.arrays.zeros, 0, *empty_shape, dtype=value.dtype)
        self.add(t.If, steps, blocks=([stacked], [t.Assign(nothing, self.node, target)]))
