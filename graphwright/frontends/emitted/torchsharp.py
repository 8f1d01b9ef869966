"""An emitted TorchSharp folder, which can be built and run but not read."""

from __future__ import annotations

import re

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted.source import TYPED_NAME, CompiledSource, find_ports
from graphwright.ir.ports import Ports
from graphwright.runtime.frameworks import dotnet
from graphwright.runtime.runner import Runner, RunOptions


class TorchSharpSource(CompiledSource):
    target, listing = "torchsharp", "Model.cs"

    def commented_ports(self, text: str) -> Ports:
        """The first comment lists the inputs. The outputs have no names, and are only counted."""
        forward = re.search(r"class Model\b.*?public ([^;{}]*?) forward\(", text, re.DOTALL)
        if forward is None:
            raise ModelError("Model.cs has no class Model with a forward method")
        count = len(re.findall(r"\bTensor\b", forward[1]))
        inputs = find_ports(rf"// +{TYPED_NAME}", text.partition("// Usage:")[0])
        return Ports.parse(inputs, [(f"output_{i}", "float32", None) for i in range(count)])

    def runner(self, options: RunOptions) -> Runner:
        with self.loading():
            return dotnet.start(self.file.parent)


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(TorchSharpSource(spec, "Model.cs"), options)
