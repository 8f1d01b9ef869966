"""``.pt2`` archives as sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import Port, Source, SourceOptions
from graphwright.frontends.torch.hooks import Visit, run_part
from graphwright.frontends.torch.pt2 import read_program
from graphwright.ir.modules import Request
from graphwright.runtime.frameworks import Runner, on_torch


class ProgramSource(Source):
    """An exported program."""

    def __init__(self, path: Path, options: SourceOptions) -> None:
        self._program, guards = read_program(path)
        from graphwright.frontends.torch.export import from_exported, marking

        self.label, self.files = path.name, [path]
        if options.cuts:
            paths = (Request.parse(name).path for name in [*options.inputs, *options.outputs])
            marking.mark_program(self._program, dict.fromkeys(paths))
        self.graph = from_exported(self._program, guards, gaps=options.cuts)

    def runner(self, *, optimised: bool = False) -> Runner:
        return on_torch(partial(self._interpret, lambda x, *_: x), self.graph)

    def part_runner(
        self, fed: Mapping[str, Port], wanted: Sequence[Port], *, optimised: bool = False
    ) -> Runner:
        return run_part(self._interpret, self.graph, fed, wanted)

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


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "weights", "tracer")
    return narrowed(ProgramSource(Path(spec), options), options)
