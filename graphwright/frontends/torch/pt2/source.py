"""``.pt2`` archives as sources."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.torch.hooks import Visit, run_part
from graphwright.frontends.torch.pt2 import read_program
from graphwright.frontends.torch.pt2.buffers import written_buffers
from graphwright.ir.modules import Request
from graphwright.ir.passes.declare_state import drop_unread_state
from graphwright.runtime.frameworks.torch import TorchRunner
from graphwright.runtime.runner import Runner, RunOptions


class ProgramSource(Source):
    """An exported program."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._program, guards = read_program(path)
        from graphwright.frontends.torch.export import from_exported, marking

        self.label, self.files = path.name, [path]
        if options.cuts:
            paths = (Request.parse(name).path for name in [*options.inputs, *options.outputs])
            marking.mark_program(self._program, dict.fromkeys(paths))
        written = written_buffers(self._program)
        self.graph = from_exported(self._program, guards, gaps=options.cuts, state=written)
        targets = {pair.input: target for pair, target in zip(self.graph.state, written)}
        if written:
            drop_unread_state(self.graph, targets)
        self._state = [targets[pair.input] for pair in self.graph.state]

    def runner(self, options: RunOptions) -> Runner:
        return TorchRunner(partial(self._interpret, lambda x, *_: x), self.ports, options)

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        return run_part(self._interpret, self.ports, fed, wanted)

    def _interpret(self, visit: Visit, *inputs: Any) -> list[Any]:
        """Run the program's nodes one by one, on copies of the buffers that it may write to."""
        import torch
        from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

        from graphwright.frontends.torch.export.marking import mark

        class Visiting(torch.fx.Interpreter):
            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                return visit(*args) if target is mark else target(*args, **kwargs)

        program, given = self._program, iter(inputs)
        state = {**program.state_dict, **program.constants}
        state |= zip(self._state, inputs[len(inputs) - len(self._state) :])
        arguments = []
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.PARAMETER:
                arguments.append(state[spec.target])
            elif spec.kind != InputKind.USER_INPUT:
                state[spec.target] = state[spec.target].clone()
                arguments.append(state[spec.target])
            else:
                is_fixed = isinstance(spec.arg, ConstantArgument)
                arguments.append(spec.arg.value if is_fixed else next(given))
        results = Visiting(program.graph_module).run(*arguments)
        specs = program.graph_signature.output_specs
        state |= {
            x.target: y for y, x in zip(results, specs) if x.kind == OutputKind.BUFFER_MUTATION
        }
        outputs = [y for y, spec in zip(results, specs) if spec.kind == OutputKind.USER_OUTPUT]
        return outputs + [state[target] for target in self._state]


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(ProgramSource(Path(spec), options), options)
