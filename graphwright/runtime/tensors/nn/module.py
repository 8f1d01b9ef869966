"""The base of all layers: a tree of named parameters, buffers and children."""

from __future__ import annotations

import itertools
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from graphwright.ir.types import BFLOAT16, FLOAT32, FLOAT64, is_float
from graphwright.runtime.tensors.core import dtypes, tracing
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn.parameter import Buffer, Parameter

__all__ = ["Module"]

Hook = Callable[..., Any]
_TABLES = ("_parameters", "_buffers", "_modules")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class RemovableHandle:
    """A hook's place in its table."""

    def __init__(self, table: OrderedDict[Any, Any], entry: Any, prepend: bool) -> None:
        self._table = table
        table[self] = entry
        table.move_to_end(self, last=not prepend)

    def remove(self) -> None:
        self._table.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """As in torch, a new module is in training mode until ``eval`` is called."""

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: OrderedDict[RemovableHandle, tuple[Hook, bool]]
    _forward_hooks: OrderedDict[RemovableHandle, tuple[Hook, bool, bool]]

    def __init__(self) -> None:
        vars(self).update(
            {table: {} for table in _TABLES},
            training=True,
            _non_persistent_buffers_set=set(),
            _forward_pre_hooks=OrderedDict(),
            _forward_hooks=OrderedDict(),
        )

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise TorchError(f"the module {type(self).__name__} has no forward method")

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with tracing.module_scope(self):
            pending = list(self._forward_hooks.values())
            result = None
            try:
                args, kwargs = self._run_pre_hooks(args, kwargs)
                result = self.forward(*args, **kwargs)
                while pending:
                    hook, with_kwargs, _ = pending.pop(0)
                    changed = hook(self, args, *[kwargs] * with_kwargs, result)
                    result = result if changed is None else changed
            finally:
                for hook, with_kwargs, always_call in pending:
                    if always_call:
                        hook(self, args, *[kwargs] * with_kwargs, result)
            return result

    def _run_pre_hooks(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        for hook, with_kwargs in list(self._forward_pre_hooks.values()):
            if with_kwargs:
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            elif (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        return args, kwargs

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        return RemovableHandle(self._forward_pre_hooks, (hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        return RemovableHandle(self._forward_hooks, (hook, with_kwargs, always_call), prepend)

    def _register(self, table: str, name: str, member: Any, kind: type) -> None:
        if table not in vars(self):
            raise TorchError(f"{name} is assigned before Module.__init__() is called")
        if not name or "." in name:
            raise KeyError(f"a member's name cannot be empty or contain a dot: {name!r}")
        if name not in vars(self)[table] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")
        if member is not None and not isinstance(member, kind):
            raise TypeError(f"'{name}' needs a {kind.__name__}, not a {type(member).__name__}")
        vars(self)[table][name] = member

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register("_buffers", name, tensor, Tensor)
        self._non_persistent_buffers_set.discard(name)
        if not persistent:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register("_modules", name, module, Module)

    register_module = add_module

    def _table_of(self, name: str) -> str | None:
        return next((table for table in _TABLES if name in vars(self).get(table, ())), None)

    def __getattr__(self, name: str) -> Any:
        if (table := self._table_of(name)) is None:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return vars(self)[table][name]

    def __setattr__(self, name: str, member: Any) -> None:
        table = self._table_of(name)
        if isinstance(member, Parameter) or table == "_parameters":
            self._vacate(name, keep="_parameters")
            self.register_parameter(name, member)
        elif isinstance(member, Module) or table == "_modules":
            self._vacate(name, keep="_modules")
            self._register("_modules", name, member, Module)
        elif isinstance(member, Buffer):
            self._vacate(name, keep="_buffers")
            self.register_buffer(name, member, member.persistent)
        elif table == "_buffers":
            old = self._buffers[name]
            is_stored = old is not None and not old.is_traced
            if tracing.active() is not None and is_stored and member is not old:
                raise unsupported(f"this replaces the buffer {name}, which a graph cannot keep")
            self._register(table, name, member, Tensor)
        else:
            super().__setattr__(name, member)

    def _vacate(self, name: str, keep: str) -> None:
        if name in vars(self) or self._table_of(name) not in (None, keep):
            delattr(self, name)

    def __delattr__(self, name: str) -> None:
        if (table := self._table_of(name)) is None:
            super().__delattr__(name)
        else:
            del vars(self)[table][name]
            self._non_persistent_buffers_set.discard(name)

    def get_submodule(self, target: str) -> Module:
        module = self
        for name in target.split(".") if target else ():
            if not isinstance(module := getattr(module, name), Module):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return module

    def _get_tensor(self, target: str, table: str) -> Any:
        path, _, name = target.rpartition(".")
        if name not in (members := getattr(self.get_submodule(path), table)):
            raise AttributeError(f"`{target}` is not among the {table[1:]}")
        return members[name]

    def get_parameter(self, target: str) -> Any:
        return self._get_tensor(target, "_parameters")

    def get_buffer(self, target: str) -> Any:
        return self._get_tensor(target, "_buffers")

    def named_children(self) -> Iterator[tuple[str, Module]]:
        seen = {id(None)}
        for name, child in self._modules.items():
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = {id(None)}
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            for name, tensor in getattr(module, table).items():
                if id(tensor) not in seen:
                    seen.update([id(tensor)] * remove_duplicate)
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _state(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """Each key of the state dict, with the table and the name that hold its tensor."""
        for path, module in self.named_modules(remove_duplicate=False):
            for table in (module._parameters, module._buffers):
                for name, tensor in table.items():
                    if tensor is not None and name not in module._non_persistent_buffers_set:
                        yield _joined(path, name), table, name

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> Any:
        state = OrderedDict() if destination is None else destination
        for key, table, name in self._state():
            tensor = table[name]
            state[prefix + key] = tensor if keep_vars else tensor.detach()
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy the tensors in or, with ``assign``, adopt their memory and their dtype."""
        places = {key: (table, name) for key, table, name in self._state()}
        problems = []
        adopted: dict[tuple[int, Any], Parameter] = {}
        for key, (table, name) in places.items():
            if key not in state_dict:
                continue
            own, given = table[name], state_dict[key]
            if not isinstance(given, Tensor):
                problems.append(f'"{key}" needs a tensor, not {type(given).__name__}.')
            elif given.dims != own.dims and (own.dims, given.dims) != ((), (1,)):
                problems.append(
                    f"size mismatch for {key}: the checkpoint has {given.shape}, "
                    f"and the model {own.shape}."
                )
            elif not assign:
                own.array[...] = given.array.reshape(own.array.shape)
            elif isinstance(own, Parameter):
                table[name] = adopted.setdefault((id(own), given.identity), Parameter(given))
            else:
                table[name] = given
        # Checkpoints from before torch counted batches lack the counter, and torch allows that.
        absent = [k for k in places if k not in state_dict and not k.endswith("batches_tracked")]
        keys = IncompatibleKeys(absent, [key for key in state_dict if key not in places])
        for word, names in zip(("Missing", "Unexpected"), keys):
            if strict and names:
                quoted = ", ".join(f'"{name}"' for name in names)
                problems.append(f"{word} key(s) in state_dict: {quoted}.")
        if problems:
            heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
            raise TorchError("\n\t".join([heading, *problems]))
        return keys

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def to(self, *args: Any, non_blocking: bool = False, **kwargs: Any) -> Self:
        """Convert the floating-point state. The only device is the CPU."""
        for target in (*args, *kwargs.values()):
            if isinstance(target, Tensor):
                self._convert(target.numpy_dtype)
            elif isinstance(target, dtypes.dtype | type):
                self._convert(dtypes.numpy_dtype(target))
            elif str(target).startswith(("cuda", "mps", "xpu")):
                raise unsupported(f"graphwright's runtime has no device {target}")
        return self

    def _convert(self, dtype: Any) -> Self:
        for module in self.modules():
            for table in (module._parameters, module._buffers):
                for name, old in table.items():
                    if old is not None and is_float(old.numpy_dtype) and old.numpy_dtype != dtype:
                        new = Tensor.from_array(old.array.astype(dtype))
                        table[name] = old.become(new) if isinstance(old, Parameter) else new
        return self

    def float(self) -> Self:
        return self._convert(FLOAT32)

    def double(self) -> Self:
        return self._convert(FLOAT64)

    def half(self) -> Self:
        return self._convert("float16")

    def bfloat16(self) -> Self:
        return self._convert(BFLOAT16)

    def cpu(self) -> Self:
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        return self

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        if not self._modules:
            return f"{type(self).__name__}({self.extra_repr()})"
        children = (f"({name}): {child!r}" for name, child in self._modules.items())
        body = "\n".join(itertools.chain(self.extra_repr().splitlines(), children))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


def variant(base: type[Module], name: str, **members: Any) -> Any:
    """A subclass that differs from ``base`` only in these class attributes."""
    return type(name, (base,), {"__module__": base.__module__, **members})
