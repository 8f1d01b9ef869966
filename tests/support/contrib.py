"""Models of one of ONNX Runtime's own operators."""

from onnx import helper

from tests.support.models import make_model


def case(kind, *operands, fixed=(), outputs="y", opset=None, **attrs):
    """A node of com.microsoft, or with ``opset`` of the standard. ``fixed`` lists its constants."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands) if name}
    constants = {names[index]: given.pop(names[index]) for index in fixed}
    results = [letter.strip() for letter in outputs]
    node = helper.make_node(kind, names, results, domain="" if opset else "com.microsoft", **attrs)

    def build(symbolic=False):
        axes = (0, 1) if symbolic else False
        return make_model([node], given, filter(None, results), constants, opset or 21, axes), given

    return build
