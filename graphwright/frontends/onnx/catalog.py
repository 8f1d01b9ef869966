"""Which ONNX operators are read."""

from __future__ import annotations

from onnx import NodeProto, defs

from graphwright.frontends.common.plugins import DEFINITIONS
from graphwright.frontends.onnx.blocks import Step
from graphwright.frontends.onnx.registry import converted_operators
from graphwright.frontends.onnx.survey import is_readable
from graphwright.ir.registry import OPS


def standard_operators() -> set[str]:
    """The operators of the default domain that the newest opset has not deprecated."""
    names = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
    return {name for name in names if not defs.get_schema(name).deprecated}


def readable_operators() -> dict[str, str | None]:
    """Each operator that is read, with the IR op of its name if there is one."""
    known = {(schema.domain, schema.name) for schema in defs.get_all_schemas()}
    known |= converted_operators() | {name.rpartition("::")[::2] for name in (*OPS, *DEFINITIONS)}
    steps = [Step(NodeProto(domain=domain, op_type=name), 0) for domain, name in known]
    names = [step.operator for step in steps if is_readable(step, defs.onnx_opset_version())]
    return {name: name if name in OPS and name not in DEFINITIONS else None for name in names}
