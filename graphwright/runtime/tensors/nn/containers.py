"""Modules that hold other modules, or parameters, by position or by key."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn.module import Module
from graphwright.runtime.tensors.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    @property
    def _members(self) -> dict[str, Any]:
        return self._modules

    def _put(self, key: str, member: Any) -> None:
        self.add_module(key, member)

    def __len__(self) -> int:
        return len(self._members)


class _OfParameters(_Container):
    @property
    def _members(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, key: str, member: Any) -> None:
        self.register_parameter(key, Parameter(member) if type(member) is Tensor else member)


class _List(_Container):
    def _key(self, index: int) -> str:
        return list(self._members)[operator.index(index)]

    def _refill(self, members: list[Any]) -> None:
        self._members.clear()
        self.extend(members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)().extend(list(self)[index])
        return self._members[self._key(index)]

    def __setitem__(self, index: int, member: Any) -> None:
        self._put(self._key(index), member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._refill(members)

    def append(self, member: Any) -> Self:
        self._put(str(len(self)), member)
        return self

    def extend(self, members: Iterable[Any]) -> Self:
        for member in list(members):
            self.append(member)
        return self

    __iadd__ = extend

    def __add__(self, other: Iterable[Any]) -> Self:
        return type(self)().extend([*self, *other])

    def insert(self, index: int, member: Any) -> Self:
        members = list(self)
        members.insert(index, member)
        self._refill(members)
        return self

    def pop(self, key: int | slice) -> Any:
        member = self[key]
        del self[key]
        return member


class _Dict(_Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._put(key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def keys(self) -> KeysView[str]:
        return self._members.keys()

    def values(self) -> ValuesView[Any]:
        return self._members.values()

    def items(self) -> ItemsView[str, Any]:
        return self._members.items()

    def pop(self, key: str) -> Any:
        return self._members.pop(key)

    def clear(self) -> None:
        self._members.clear()

    def update(self, members: Any) -> None:
        for key, member in dict(members).items():
            self[key] = member


class Sequential(_List):
    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for key, module in args[0].items() if named else enumerate(args):
            self.add_module(str(key), module)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())


class ParameterList(_OfParameters, _List):
    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(values or ())


class ModuleDict(_Dict):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_OfParameters, _Dict):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def get(self, key: str, default: Any = None) -> Any:
        return self._members.get(key, default)

    def update(self, members: Any) -> None:
        """As in torch, the keys of a plain mapping are sorted."""
        if isinstance(members, Mapping) and not isinstance(members, OrderedDict):
            members = {key: members[key] for key in sorted(members)}
        super().update(members)
