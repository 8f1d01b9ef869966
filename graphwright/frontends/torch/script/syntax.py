"""Parsing the code that torch prints into a file, which is nearly a subset of Python."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from graphwright.errors import ModelError

MAX_CODE_BYTES = 16 << 20
ROOT = "__torch__"

_STRING = r'"(?:[ !#-\[\]-~]|\\[0-7]{3}|\\[abfnrtv\\\'"])*"'
_UNPRINTED = re.compile(rf'(?<![\w"]){_STRING}(?!")|([^A-Za-z0-9_ \n.,:=()\[\]{{}}<>+*-])')
"""Finds what torch never prints, where its parser and Python's might not see the same code."""
_KEYWORDS = "|".join(keyword.kwlist)
_KEYWORD_AS_NAME = re.compile(
    rf"(?m){_STRING}|((?<=\.)(?:{_KEYWORDS})\b|^  (?:{_KEYWORDS})(?= : ))"
)
_ESCAPE = "__is_a_name"


@dataclass(frozen=True, eq=False)
class CodeFile:
    name: str
    lines: list[str] = field(repr=False)
    tree: ast.Module = field(repr=False)

    def place(self, node: ast.AST) -> str:
        """The line of ``node``, as the end of a message."""
        line = getattr(node, "lineno", 1)
        return f"\n  {self.name}:{line}: {self.lines[line - 1].strip()[:200]}"


@dataclass(frozen=True, eq=False)
class Function:
    tree: ast.FunctionDef = field(repr=False)
    file: CodeFile


@dataclass(eq=False)
class Class:
    """A module, an enum, a named tuple or a plain class, by its ``base``."""

    name: str
    base: str
    methods: dict[str, Function] = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)
    """Those of a named tuple."""
    field_types: list[ast.expr] = field(default_factory=list)
    constants: dict[str, ast.expr] = field(default_factory=dict)

    def listed(self, constant: str) -> list[str]:
        """The names in a list such as ``__parameters__``."""
        node = self.constants.get(constant)
        items = node.elts if isinstance(node, ast.List) else []
        return [str(item.value) for item in items if isinstance(item, ast.Constant)]


@dataclass(frozen=True)
class Code:
    """All the code of a model. ``definitions`` goes by qualified name."""

    files: list[CodeFile]
    definitions: dict[str, Class | Function]

    def functions(self) -> Iterator[Function]:
        for each in self.definitions.values():
            yield from each.methods.values() if isinstance(each, Class) else [each]


def parse(sources: Mapping[str, bytes]) -> Code:
    """``sources`` holds each file by its path, such as ``code/__torch__/net.py``."""
    if (size := sum(map(len, sources.values()))) > MAX_CODE_BYTES:
        raise ModelError(f"its code has {size:,} bytes, and the limit is {MAX_CODE_BYTES:,}")
    code = Code([_parse_file(name, text) for name, text in sources.items()], {})
    for file in code.files:
        prefix = file.name.removeprefix("code/").removesuffix(".py").replace("/", ".")
        for node in file.tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                if (name := f"{prefix}.{node.name}") in code.definitions:
                    raise ModelError(f"it defines {name} twice")
                is_class = isinstance(node, ast.ClassDef)
                code.definitions[name] = _class(node, file) if is_class else Function(node, file)  # type: ignore[arg-type]
    return code


def _parse_file(name: str, source: bytes) -> CodeFile:
    text = source.decode("latin-1")
    if odd := next((match for match in _UNPRINTED.finditer(text) if match[1]), None):
        line = text.count("\n", 0, odd.start()) + 1
        raise ModelError(f"{name}:{line} has {odd[1]!a}, which torch does not write there")
    if _ESCAPE in text:
        raise ModelError(f"{name} has a name with {_ESCAPE}, which is reserved")
    legal = _KEYWORD_AS_NAME.sub(lambda match: match[0] + _ESCAPE * bool(match[1]), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(legal)
    except SyntaxError as error:
        raise ModelError(f"{name}:{error.lineno} is damaged: {error.msg}") from None
    except (RecursionError, MemoryError, ValueError):
        raise ModelError(f"{name} is nested too deeply") from None
    if legal != text:
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                node.attr = node.attr.removesuffix(_ESCAPE)
            elif isinstance(node, ast.Name):
                node.id = node.id.removesuffix(_ESCAPE)
    return CodeFile(name, text.split("\n"), tree)


def _class(tree: ast.ClassDef, file: CodeFile) -> Class:
    made = Class(tree.name, next((dotted(base) or "" for base in tree.bases), ""))
    for node in tree.body:
        match node:
            case ast.FunctionDef():
                made.methods[node.name] = Function(node, file)
            case ast.AnnAssign(target=ast.Name(id=name)) if made.base == "NamedTuple":
                made.fields.append(name)
                made.field_types.append(node.annotation)
            case (
                ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                | ast.Assign(targets=[ast.Name(id=name)], value=value)
            ):
                made.constants[name] = value
    return made


def dotted(node: ast.expr) -> str | None:
    """The text of an expression such as ``ops.prim.dtype``; None for any other kind."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def operator_name(node: ast.expr) -> str | None:
    """``add`` for ``torch.add`` and ``prim::min`` for ``ops.prim.min``; None for anything else."""
    match (dotted(node) or "").split("."):
        case ["torch", name] | ["ops", "aten", name]:
            return name
        case ["ops", namespace, name]:
            return f"{namespace}::{name}"
    return None


def outline(annotation: ast.expr | None) -> tuple[str, list[ast.expr]]:
    """A type's name and its parameters. What has no annotation is a tensor."""
    if not isinstance(annotation, ast.Subscript):
        return ("Tensor" if annotation is None else dotted(annotation) or ""), []
    inner = annotation.slice
    return dotted(annotation.value) or "", inner.elts if isinstance(inner, ast.Tuple) else [inner]


def assigned(statements: list[ast.stmt]) -> dict[str, None]:
    """The variables that ``statements`` may assign, in order."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {x.id: None for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


def mentioned(statements: list[ast.stmt]) -> set[str]:
    return {
        x.id for statement in statements for x in ast.walk(statement) if isinstance(x, ast.Name)
    }
