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
from graphwright.ir.modules import Request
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
        self.graph = from_exported(self._program, guards, gaps=options.cuts)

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
        arguments = []
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.PARAMETER:
                arguments.append(state[spec.target])
            elif spec.kind != InputKind.USER_INPUT:
                arguments.append(state[spec.target].clone())
            else:
                is_fixed = isinstance(spec.arg, ConstantArgument)
                arguments.append(spec.arg.value if is_fixed else next(given))
        results = Visiting(program.graph_module).run(*arguments)
        specs = program.graph_signature.output_specs
        return [y for y, spec in zip(results, specs) if spec.kind == OutputKind.USER_OUTPUT]


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(ProgramSource(Path(spec), options), options)
