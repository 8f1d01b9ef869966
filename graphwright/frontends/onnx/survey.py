"""A look over the whole model before any of it is converted, to refuse it early and in full."""

from __future__ import annotations

from onnx import defs

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.plugins import DEFINITIONS
from graphwright.frontends.common.refusals import list_missing
from graphwright.frontends.onnx.attributes import find_schema
from graphwright.frontends.onnx.blocks import Block, Step, check_nesting
from graphwright.frontends.onnx.functions import LocalFunctions, Opsets, has_standard_body
from graphwright.frontends.onnx.registry import find_converter

_PROCESSOR_DOMAINS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
MAX_NODES = 1_000_000
"""The most nodes that a model may have once its functions are inlined."""


def survey(block: Block, opsets: Opsets, functions: LocalFunctions, title: str) -> None:
    """Refuse a model that is too large or too deep, or that uses opsets or ops that we lack."""
    missing: dict[str, list[str]] = {}
    sizes: dict[int, int] = {}
    entered: set[int] = set()

    def count(block: Block, opsets: Opsets, depth: int) -> int:
        check_nesting(depth)
        total = len(block.steps)
        for step in block.steps:
            total += sum(count(inner, opsets, depth + 1) for inner in step.blocks.values())
            if function := functions.find(step):
                if id(function) not in sizes:
                    if id(function) in entered:
                        raise ModelError(f"the function {step.operator} is recursive")
                    entered.add(id(function))
                    sizes[id(function)] = count(function.block, opsets | function.opsets, depth + 1)
                total += sizes[id(function)]
            elif not _is_supported(step, opsets, title):
                missing.setdefault(step.operator, []).append(step.title)
        return total

    if count(block, opsets, 0) > MAX_NODES:
        raise ModelError(f"{title} has more than {MAX_NODES:,} nodes with its functions inlined")
    if missing:
        them = "them" if len(missing) > 1 else "it"
        raise UnsupportedError(
            f"{list_missing(title, missing)}\nCut the graph before {them} with --output, "
            f"or define {them} in a plug-in (docs/extending.md)."
        )


def _is_supported(step: Step, opsets: Opsets, title: str) -> bool:
    opset, newest = opsets.get(step.domain, 1), defs.onnx_opset_version()
    if not step.domain and "" not in opsets:
        raise ModelError(f"{title} is truncated or damaged: it does not say which opset it uses")
    if not step.domain and not 1 <= opset <= newest:
        raise UnsupportedError(
            f"{title} uses opset {opset}; graphwright reads opsets 1 to {newest}. "
            "Export it again with one of those, or use onnx.version_converter."
        )
    if step.domain in _PROCESSOR_DOMAINS and step.operator not in DEFINITIONS:
        raise UnsupportedError(
            f"{title} uses {step.operator}, a layout that ONNX Runtime chose for one processor. "
            "Use the unoptimised file, or one saved at the level ORT_ENABLE_EXTENDED."
        )
    return is_readable(step, opset)


def is_readable(step: Step, opset: int) -> bool:
    """Whether a plug-in, a converter or the standard defines the node's op."""
    if step.operator in DEFINITIONS or find_converter(step) is not None:
        return True
    return has_standard_body(find_schema(step.domain, step.op_type, opset))
