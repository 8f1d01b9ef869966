"""The C that a model's own code calls: kernel files, and single functions on scalars."""

from __future__ import annotations

import re
from functools import cache
from string import Template

from graphwright.emitters.c.unit import read_template

_LOCAL_INCLUDE = re.compile(r'^#include "([\w./]+)"\n', re.MULTILINE)
_DEFINITION = re.compile(
    r"^#define (\w+)\(.*\n"
    r"|^GW_INLINE [\w ]+ (\w+)\([^)]*\) \{(?:.*\}\n|\n(?: .*\n)+\}\n)"
    r"|^typedef union \{\n(?: .*\n)+\} (\w+);\n",
    re.MULTILINE,
)
_NAME = re.compile(r"\b(?:gw|GW)_\w+")


class Library:
    """Collects each kernel file once, after the files that it includes."""

    def __init__(self) -> None:
        self.files: dict[tuple[str, ...], str] = {}
        self.macros: set[str] = set()
        """Those that switch on a part of a file."""

    def include(self, name: str, /, **fields: str) -> None:
        """Add a file of ``templates/c/freestanding``, with ``$field`` filled in."""
        key = (name, *fields.values())
        if key not in self.files:
            text = read_template("freestanding", *name.split("/"))
            for needed in _LOCAL_INCLUDE.findall(text):
                self.include(needed)
            text = _LOCAL_INCLUDE.sub("", text)
            self.files[key] = Template(text).substitute(fields) if fields else text

    def source(self, callers: str) -> str:
        """The files, after the scalar functions that they or the code ``callers`` use."""
        kernels = "\n".join(self.files.values())
        defined = {"".join(names) for names in _DEFINITION.findall(kernels)}
        scalars: dict[str, str] = {}

        def add_used_by(code: str, own: str = "") -> None:
            for name in dict.fromkeys(_NAME.findall(code)):
                if name in _scalars() and name != own and name not in {*scalars, *defined}:
                    add_used_by(_scalars()[name], name)
                    scalars[name] = _scalars()[name].replace("GW_INLINE", "static inline")

        add_used_by(kernels + callers)
        macros = [f"#define {name}\n" for name in sorted(self.macros)]
        return "\n".join([*macros, *scalars.values(), kernels])


@cache
def _scalars() -> dict[str, str]:
    """The definitions that the formulas call, which the hosted C has too, by name."""
    text = read_template("runtime", "sizes.c") + read_template("runtime", "scalar.c")
    return {"".join(match.groups("")): match[0] for match in _DEFINITION.finditer(text)}
