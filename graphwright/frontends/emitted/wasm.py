"""An emitted WebAssembly folder, which can be run but not read."""

from __future__ import annotations

import json
import re

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted.source import CompiledSource
from graphwright.ir.ports import PortRecord, Ports
from graphwright.runtime.frameworks import node
from graphwright.runtime.runner import Runner, RunOptions


class WasmSource(CompiledSource):
    target, listing = "wasm", "model.js"

    def commented_ports(self, text: str) -> Ports:
        """The module starts with a table of each kind of port, whose rows are JSON."""
        return Ports.parse(_table("INPUTS", text), _table("OUTPUTS", text))

    def runner(self, options: RunOptions) -> Runner:
        with self.loading():
            return node.start(self.file.parent, self.ports)


def _table(name: str, text: str) -> list[PortRecord]:
    found = re.search(rf"^const {name} = \[$(.*?)^\];$", text, re.MULTILINE | re.DOTALL)
    try:
        if found:
            rows = json.loads(f"[{found[1].rstrip().removesuffix(',')}]")
            return [(row["name"], row["dtype"], row["shape"]) for row in rows]
    except (ValueError, LookupError, TypeError):
        pass
    raise ModelError(f"model.js no longer lists its {name} as rows of JSON")


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(WasmSource(spec, "model.wasm"), options)
