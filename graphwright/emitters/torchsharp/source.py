"""The whole of ``Model.cs``."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import tree as t
from graphwright.emitters.templates import list_templates, render
from graphwright.emitters.torchsharp.calls import LAYERS
from graphwright.emitters.torchsharp.expressions import Expressions, Interface
from graphwright.emitters.torchsharp.fields import Fields
from graphwright.emitters.torchsharp.layout import laid_out
from graphwright.emitters.torchsharp.statements import Body
from graphwright.emitters.torchsharp.syntax import GLOBALS, refusal, tuple_type
from graphwright.ir import TensorType, Type

_MOST_TYPED_INPUTS = 6
"""TorchSharp has a generic Module, with hooks, for up to this many inputs."""
_ARGUMENT_TYPES = {
    "int": "long",
    "float": "double",
    "bool": "bool",
    "tuple": "long[]",
    "int | tuple": "long[]",
}


def _type(type_: Type | t.TensorList | None) -> str:
    if type_ is not None and not isinstance(type_, TensorType):
        raise refusal(f"a {type_}")
    return "long" if type_ is None else "Tensor"


def _interface(module: t.Class, name: str) -> Interface:
    results = [_type(type_) for type_ in module.results]
    result = results[0] if len(results) == 1 else tuple_type(results)
    for annotation in set(module.annotations) - _ARGUMENT_TYPES.keys():
        raise refusal(f"an argument of {name} that is {annotation}")
    arguments = [_ARGUMENT_TYPES[annotation] for annotation in module.annotations]
    inputs = [_type(parameter.type) for parameter in module.parameters]
    if not 0 < len(inputs) <= _MOST_TYPED_INPUTS:
        return Interface(name, "nn.Module", result, "forward", arguments)
    return Interface(name, f"nn.Module<{', '.join(inputs)}, {result}>", result, "call", arguments)


def _class_lines(
    module: t.Class, interfaces: dict[t.Class, Interface], types: Namespace
) -> list[str]:
    """All of a class but its closing brace."""
    own, expressions = interfaces[module], Expressions(interfaces)
    arguments = ", ".join(map(Body(expressions).bind, module.arguments, own.arguments))
    fields = Fields(module, own.name, expressions, types)
    body = Body(expressions)
    parameters = ", ".join(body.bind(x, _type(x.type)) for x in module.parameters)
    return [
        f"public sealed class {own.name} : {own.base}",
        "{",
        *fields.declarations,
        *[""] * bool(fields.declarations),
        f"public {own.name}({arguments}) : base(nameof({own.name}))",
        *("{", *fields.assignments, "RegisterComponents();", "}", ""),
        f"public {'override ' * (own.method == 'call')}{own.result} forward({parameters})",
        *("{", "using var scope = torch.NewDisposeScope();", *body.lines(module.body), "}"),
        *fields.nested,
    ]


def _described(parameter: t.Variable) -> str:
    """An input, without any text from the model but its identifier."""
    assert isinstance(parameter.type, TensorType)
    shape = parameter.type.shape
    sizes = ["..."] if shape is None else [str(n) if isinstance(n, int) else "?" for n in shape]
    return f"{parameter.name}: {parameter.type.dtype.name}[{', '.join(sizes)}]"


def model_source(classes: Sequence[t.Class], state: Sequence[str] = ()) -> str:
    """The file for ``classes``, of which the last is the model. ``state`` describes its state."""
    helpers = sorted(name.partition(".")[0] for name in list_templates("torchsharp/helpers"))
    types = Namespace([*GLOBALS, *LAYERS, *helpers])
    interfaces = {module: _interface(module, types.claim(module.name)) for module in classes}
    texts = [laid_out(_class_lines(module, interfaces, types)) for module in classes]
    called = set(re.findall(r"(?<![\w.])(\w+)\(", "\n".join(texts)))
    return render(
        "torchsharp/Model.cs.jinja",
        inputs=map(_described, classes[-1].parameters),
        state=state,
        classes=texts,
        helpers=[name for name in helpers if name in called],
        renames="ComponentName" in called,
        has_transposed_linear="TransposedLinear" in called,
    )
