"""``.pt2`` archives as sources."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from graphwright.api.formats.base import Source, SourceOptions
from graphwright.api.formats.traced import narrowed
from graphwright.api.runners import Runner, on_torch
from graphwright.frontends.pt2 import read_program


class ProgramSource(Source):
    """An exported program."""

    def __init__(self, path: Path) -> None:
        self._program = read_program(path)
        from graphwright.frontends.torch import from_exported

        self.label, self.files = path.name, [path]
        self.graph = from_exported(self._program)

    def runner(self, *, optimised: bool = False) -> Runner:
        return on_torch(self._interpret, self.graph)

    def _interpret(self, *inputs: Any) -> list[Any]:
        """Run the program's nodes one by one, on copies of the buffers that it may write to."""
        import torch
        from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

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
        results = torch.fx.Interpreter(program.graph_module).run(*arguments)
        specs = program.graph_signature.output_specs
        return [y for y, spec in zip(results, specs) if spec.kind == OutputKind.USER_OUTPUT]


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "inputs", "weights", "tracer")
    return narrowed(ProgramSource(Path(spec)), options)
