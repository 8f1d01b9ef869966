"""An emitted C folder, which can be built and run but not read."""

from __future__ import annotations

import re
from pathlib import Path

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted.source import (
    TYPED_NAME,
    CompiledSource,
    check_weights,
    find_ports,
)
from graphwright.ir.ports import Ports
from graphwright.outputs import c_files
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.frameworks import cc
from graphwright.runtime.runner import Runner, RunOptions


class CSource(CompiledSource):
    target = "c"
    cross: CrossToolchain | None = None

    def __init__(self, spec: str) -> None:
        code = c_files.find_code(Path(spec)) or Path(spec)
        super().__init__(spec, code.name)
        self.listing = f"{code.stem}.h"
        if not c_files.is_freestanding(code):
            check_weights(code.parent, code.stem)

    def commented_ports(self, text: str) -> Ports:
        """The header lists each port in a comment, above the macro that counts them."""
        sections = re.split(rf"#define {self.file.stem.upper()}_(?:IN|OUT)PUT_COUNT (\d+)", text)
        found = [find_ports(rf"/\* +\d+  {TYPED_NAME} \*/", part) for part in sections[:4:2]]
        if [str(len(ports)) for ports in found] != sections[1::2] or len(found) != 2:
            raise ModelError(
                f"the comments in {self.listing} no longer list its inputs and outputs"
            )
        return Ports.parse(*found)

    def runner(self, options: RunOptions) -> Runner:
        with self.loading():
            return cc.start(self.file, self.ports, self.cross)


def open(spec: str, options: ReadOptions) -> Source:
    source = CSource(spec)
    source.cross = options.cross
    return narrowed(source, options)
