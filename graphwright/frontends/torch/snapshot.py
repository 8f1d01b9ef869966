"""Recording the Python state that a module can reach, to see what a call changes and to undo it.

It works alike for modules of real torch and of our own runtime, and imports neither.
"""

from __future__ import annotations

import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_ABSENT: Any = object()
_FRAMEWORKS = frozenset({"torch", "numpy", "graphwright", *sys.stdlib_module_names})
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_ITEMS = 2**20
"""The items of a larger array are not copied."""
_DEEPEST = 8


class Snapshot:
    """The attributes, containers, closures and globals that ``module`` reaches, as they now are.

    With ``tensors``, also the items of the tensors that are not parameters: with ``whole``, even
    those of large ones.
    """

    def __init__(self, module: Any, *, tensors: bool = True, whole: bool = False) -> None:
        self._has_tensors, self._is_whole = tensors, whole
        self._records: list[tuple[str, Any, Any, Any]] = []
        self.is_complete = True
        """It has met nothing that it cannot put back, such as an iterator."""
        seen: dict[int, Any] = {}
        pending = deque([("self", module)])
        while pending:
            path, item = pending.popleft()
            if not isinstance(item, str | int | float | None) and id(item) not in seen:
                seen[id(item)] = item
                pending += self._visit(path, item)
        self.reached = seen.keys()
        """The ``id`` of each object that was there."""

    def _visit(self, path: str, item: Any) -> Iterator[tuple[str, Any]]:
        """Record the state of ``item``, and yield what it leads to."""
        if is_tensor(item):
            if self._has_tensors and "Parameter" not in type(item).__name__:
                self._record(path, item, self._is_whole)
        elif isinstance(item, dict):
            yield from _members(path, self._record(path, item))
        elif isinstance(item, list | set | deque):
            yield from ((path, each) for each in self._record(path, item))
        elif isinstance(item, tuple):
            yield from ((path, each) for each in item)
        elif isinstance(item, np.ndarray | count):
            self._record(path, item)
        elif isinstance(item, partial):
            yield path, (item.func, item.args, item.keywords)
        elif isinstance(item, MethodType):
            yield path, (item.__self__, item.__func__)
        elif isinstance(item, staticmethod | classmethod):
            yield path, item.__func__
        elif isinstance(item, property):
            yield path, item.fget
        elif isinstance(item, FunctionType):
            yield from self._visit_function(item)
        elif isinstance(item, type):
            if _is_users_class(item):
                yield from _members(item.__name__, self._record(item.__name__, item))
        elif hasattr(type(item), "cache_clear"):
            self._record(path, item)
        elif isinstance(item, Iterator) or (_is_foreign(type(item)) and _has_slots(item)):
            self.is_complete = False
            yield path, getattr(item, "__dict__", None)
        elif not isinstance(item, ModuleType) and holds_state(item):
            yield path, vars(item)
            yield path, type(item).__mro__

    def _visit_function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        yield function.__name__, getattr(function, "__wrapped__", None)
        if not _is_users(function):
            return
        yield function.__name__, (function.__defaults__, function.__kwdefaults__, vars(function))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            yield name, self._record(name, cell)[0]
        names = _names(function.__code__)
        found = self._record("", function.__globals__, names)
        yield from found.items()
        for name, item in found.items():
            file = vars(item).get("__file__") if isinstance(item, ModuleType) else None
            if file and _is_users_code(item.__name__, file):
                yield from _members(name, self._record(name, vars(item), names))

    def _record(self, path: str, holder: Any, keys: Any = None) -> Any:
        self._records.append((path, holder, keys, state := _read(holder, keys)))
        return state

    def changed(self, *, by_value: bool = False) -> list[str]:
        """The names of what has changed. ``by_value`` overlooks a replacement by an equal value."""
        same = _is_equal if by_value else _is_identical
        names = []
        for path, holder, keys, old in self._records:
            new = _read(holder, keys)
            if isinstance(old, dict):
                names += [
                    _member(path, key)
                    for key in old | new
                    if not same(old.get(key, _ABSENT), new.get(key, _ABSENT))
                ]
            elif _differs(old, new, same):
                names.append(path)
        return list(dict.fromkeys(names))

    def edits(self) -> dict[tuple[int, Any], tuple[Any, Any]]:
        """The old and the new content of each entry, or of each other holder, that has changed."""
        found = {}
        for index, (_, holder, keys, old) in enumerate(self._records):
            if not _differs(old, new := _read(holder, keys), _is_identical):
                continue
            if not isinstance(old, dict):
                found[index, None] = old, new
                continue
            for key in old | new:
                pair = old.get(key, _ABSENT), new.get(key, _ABSENT)
                if not _is_identical(*pair):
                    found[index, key] = pair
        return found

    def holder(self, where: tuple[int, Any]) -> Any:
        """The container of a place that ``edits`` has named."""
        return self._records[where[0]][1]

    def edit(self, where: tuple[int, Any], content: Any) -> None:
        """Put ``content`` in a place that ``edits`` has named."""
        _, holder, keys, _ = self._records[where[0]]
        now = _read(holder, keys)
        if isinstance(now, dict):
            content = {k: x for k, x in (now | {where[1]: content}).items() if x is not _ABSENT}
        _write(holder, content, now)

    def restore(self) -> None:
        for _, holder, keys, old in self._records:
            if _differs(old, new := _read(holder, keys), _is_identical):
                _write(holder, old, new)


@contextmanager
def preserved(module: Any, *, whole: bool = False) -> Iterator[None]:
    """Undo whatever the block does to the module's state, its mode included."""
    snapshot = Snapshot(module, whole=whole)
    try:
        yield
    finally:
        snapshot.restore()


def is_tensor(item: Any) -> bool:
    return hasattr(type(item), "masked_fill")


def _read(holder: Any, keys: Any) -> Any:
    """A shallow copy of what ``holder`` holds, or None if that cannot be had.

    ``keys`` chooses among the items of a dict. For a tensor it says to copy even a large one.
    """
    if isinstance(holder, dict):
        return dict(holder) if keys is None else {k: holder[k] for k in keys if k in holder}
    if isinstance(holder, type):
        return {k: x for k, x in vars(holder).items() if k[:2] != "__" or callable(x)}
    if isinstance(holder, list | set | deque):
        return list(holder)
    if isinstance(holder, CellType):
        with suppress(ValueError):
            return [holder.cell_contents]
        return [_ABSENT]
    if isinstance(holder, np.ndarray):
        return holder.copy() if holder.size <= _MOST_ITEMS else None
    if is_tensor(holder):
        return _items(holder) if keys or _is_small(holder) else None
    if isinstance(holder, count):
        return repr(holder)
    return holder.cache_info().misses


def _write(holder: Any, old: Any, new: Any) -> None:
    if isinstance(holder, dict):
        for key in new.keys() - old.keys():
            del holder[key]
        for key in old:
            holder[key] = old[key]
    elif isinstance(holder, type):
        for key in new.keys() - old.keys():
            delattr(holder, key)
        for key in old:
            if old[key] is not new.get(key, _ABSENT):
                setattr(holder, key, old[key])
    elif isinstance(holder, list | set | deque):
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(old)
    elif isinstance(holder, CellType):
        holder.cell_contents = old[0]
        if old[0] is _ABSENT:
            del holder.cell_contents
    elif isinstance(holder, np.ndarray):
        holder[...] = old
    elif is_tensor(holder):
        torch = sys.modules[type(holder).__module__.partition(".")[0]]
        with getattr(torch, "inference_mode", suppress)():
            holder.detach().copy_(holder.new_tensor(old.copy()))
    elif not isinstance(holder, count):
        holder.cache_clear()  # It may hold traced tensors.


def _is_small(tensor: Any) -> bool:
    with suppress(Exception):
        return bool(tensor.numel() <= _MOST_ITEMS)
    return False


def _items(tensor: Any) -> Any:
    """A copy as an array; None for a tensor without plain items, such as a sparse one."""
    with suppress(Exception):
        tensor = tensor.detach().cpu()
        return np.array((tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy())
    return None


def _differs(old: Any, new: Any, same: Any) -> bool:
    if isinstance(old, dict):
        return old.keys() != new.keys() or not all(same(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return len(old) != len(new) or not all(map(same, old, new))
    return not _is_equal(old, new)


def _is_identical(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, str | int | float) and type(a) is type(b) and a == b)


def _is_equal(a: Any, b: Any, depth: int = 0) -> bool:
    if _is_identical(a, b):
        return True
    if type(a) is not type(b) or isinstance(a, str | int | float) or depth > _DEEPEST:
        return False
    if is_tensor(a):
        return _is_equal(_items(a), _items(b))
    if isinstance(a, np.ndarray | np.generic):
        return bool(a.shape == b.shape and a.tobytes() == b.tobytes())
    same = partial(_is_equal, depth=depth + 1)
    if isinstance(a, dict):
        return not _differs(a, b, same)
    if isinstance(a, list | tuple | deque):
        return not _differs(list(a), list(b), same)
    if isinstance(a, FunctionType):
        return a.__code__ is b.__code__
    return same(vars(a), vars(b)) if holds_state(a) else bool(a == b)


def _member(path: str, key: Any) -> str:
    if key in ("_buffers", "_parameters", "_modules"):
        return path
    if isinstance(key, str):
        return f"{path}.{key}".lstrip(".")
    return path


def _members(path: str, items: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    return ((_member(path, key), item) for key, item in items.items())


@cache
def _names(code: CodeType) -> frozenset[str]:
    """The globals and the attributes that some code may use."""
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)


def _is_framework(module: Any) -> bool:
    return str(module).partition(".")[0] in _FRAMEWORKS


def _is_users_code(module: Any, file: str) -> bool:
    is_installed = file.startswith(_INSTALLED) or "site-packages" in file
    return not is_installed and not _is_framework(module)


def _is_users(function: FunctionType) -> bool:
    return _is_users_code(function.__globals__.get("__name__"), function.__code__.co_filename)


def _is_users_class(class_: type) -> bool:
    file = getattr(sys.modules.get(class_.__module__), "__file__", None)
    return _is_users_code(class_.__module__, file or "")


def holds_state(item: Any) -> bool:
    """Whether an object's attributes may be the model's: those of a framework's are its own."""
    is_open = hasattr(type(item), "named_modules") or isinstance(item, SimpleNamespace)
    return (is_open or _is_foreign(type(item))) and hasattr(item, "__dict__")


def _has_slots(item: Any) -> bool:
    return bool(getattr(type(item), "__slots__", ()))


def _is_foreign(class_: type) -> bool:
    return not all(_is_framework(base.__module__) for base in class_.__mro__)
