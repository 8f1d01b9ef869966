"""What every family of spellings builds on: tensors, dtypes and members as torch has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import MOST_WRITTEN_OUT, Context
from graphwright.emitters.program.literals import nested_numbers
from graphwright.emitters.program.tree import Expr, Variable
from graphwright.emitters.pytorch.initialization import initial_parameter, initial_table
from graphwright.ir import Node, Role, TensorType, Value
from graphwright.ir.ops.rules import cast, recomputed
from graphwright.ir.types import BOOL, FLOAT32, FLOAT64, INT64, Array, DType, is_float

torch, nn, F = map(t.Library, ("torch", "nn", "F"))
DIALECT = t.Dialect(
    "PyTorch",
    "torch",
    nn,
    torch.tensor,
    "clone",
    nn.ParameterDict,
    nn.ModuleList,
    "register_buffer",
)


def torch_dtype(dtype: DType) -> Expr:
    return t.Global("torch", dtype.name)


def in_full_precision(node: Node) -> bool:
    """In half precision, torch lacks some functions on the CPU and rounds others too often."""
    return node.operands[0].dtype in (FLOAT32, FLOAT64)


def computed_in(dtype: DType) -> Callable[[Node], Any]:
    """A lowering that runs the op with its first operand in ``dtype``, and casts the result."""

    def lower(node: Node) -> Any:
        x, *others = node.inputs
        return None if x.dtype == dtype else recomputed(node, [cast(x, dtype), *others])

    return lower


class TorchContext(Context):
    dialect = DIALECT

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._device = Variable("device")
        self._float_dtypes: dict[DType, Variable] = {}

    def unkeyed_table(self, value: Value) -> Array | None:
        """The items of a large constant that is not in the original's ``state_dict``."""
        if value.role is not Role.LITERAL or value.data is None or self.has(value):
            return None
        return value.data if value.data.size > MOST_WRITTEN_OUT else None

    def tensor(self, value: Value) -> Expr:
        """Zeros that the model made as it ran, such as a first state, take no key."""
        if (data := self.unkeyed_table(value)) is not None and not data.tobytes().strip(b"\0"):
            return self.let(self.make(torch.zeros, *data.shape, dtype=value.dtype))
        return super().tensor(value)

    def shape_tensor(self, shape: Expr) -> Expr:
        return self.make(torch.as_tensor, shape, dtype=INT64)

    def dtype(self, dtype: DType) -> Expr:
        """A float dtype follows the model's own tensors, so that ``.double()`` reaches it."""
        if not is_float(dtype):
            return torch_dtype(dtype)
        return self._float_dtypes.setdefault(dtype, Variable("dtype"))

    def make(self, factory: Expr, *arguments: Any, dtype: DType) -> Expr:
        """A call of a tensor factory, on the model's device."""
        is_implied = dtype == INT64 and factory in (torch.arange, torch.tensor, torch.full)
        spelled = None if is_implied else self.dtype(dtype)
        return factory(*arguments, dtype=spelled, device=self._device)

    def rate_in_training(self, rate: float) -> Expr | None:
        """The dropout of a function that does not know the module's mode. C# leaves it out."""
        return None

    def define_placement(self, inputs: Sequence[Value]) -> None:
        """Start ``forward`` by reading the device and the float dtypes that it needs."""
        stored = [value for value in self._tensors if value.data is not None]
        given = [value for value in inputs if isinstance(value.type, TensorType)]
        anchors = [(value.dtype, self._tensors[value]) for value in given + stored]
        weights = (value for member in self.module.members for value in member.weights.values())
        trained = {value.dtype for value in weights if value.role is Role.PARAMETER}
        if len(trained) == 1:
            anchors.append((trained.pop(), t.builtins.next(t.Code("self").method("parameters"))))
        device = anchors[0][1].attribute("device") if anchors else t.Literal("cpu")
        prelude = [t.Assign(device, None, (self._device,))]
        for dtype, variable in self._float_dtypes.items():
            found = (tensor.attribute("dtype") for own, tensor in anchors if own == dtype)
            prelude.append(t.Assign(next(found, torch_dtype(dtype)), None, (variable,)))
        self.module.body[:0] = prelude

    def stored_form(self, value: Value) -> tuple[str, str, Expr]:
        assert value.data is not None
        dtype = None if value.dtype == FLOAT32 else torch_dtype(value.dtype)
        if value.role is Role.PARAMETER and is_float(value.dtype):
            return "parameter", "weight", nn.Parameter(initial_parameter(value, dtype))
        if 0 < value.data.size <= MOST_WRITTEN_OUT:
            dtype = None if value.dtype in (INT64, BOOL) else dtype
            return "buffer", "constant", torch.tensor(nested_numbers(value.data), dtype=dtype)
        return "buffer", "table", initial_table(value, dtype)
