"""Numbers and types as a person reads them."""

from __future__ import annotations

from graphwright.ir import Dim, TensorType, Type, dims

_LONGEST_SIZE = 24


def short(count: int) -> str:
    """A count to three figures or so: 25.5 M."""
    return _scaled(count, ("", "k", "M", "G", "T", "P"))


def memory(size: int) -> str:
    return _scaled(size, ("B", "kB", "MB", "GB", "TB", "PB"))


def _scaled(count: int, units: tuple[str, ...]) -> str:
    power = min(max(len(str(count + count // 2000)) - 1, 0) // 3, len(units) - 1)
    number = count / 1000**power
    decimals = 0 if not power or number >= 99.95 else 1 if number >= 9.995 else 2
    return f"{number:.{decimals}f} {units[power]}".strip()


def plain_shape(type_: Type) -> list[int | str | None] | None:
    if not isinstance(type_, TensorType) or type_.shape is None:
        return None
    return [dims.label(dim) for dim in type_.shape]


def shape_text(type_: Type) -> str:
    if not isinstance(type_, TensorType):
        return type_text(type_)
    sizes = plain_shape(type_)
    items = ["..."] if sizes is None else ["?" if size is None else str(size) for size in sizes]
    return f"[{', '.join(items)}]"


def size_text(size: Dim, now: Dim) -> str:
    """A size by its name or formula. Failing a short one, what it is ``now``, as in ``~56``."""
    label = dims.label(size)
    if label is not None and len(str(label)) <= _LONGEST_SIZE:
        return str(label)
    return f"~{now}" if isinstance(now, int) else "?"


def named_shape_text(type_: Type, now: Type) -> str:
    """A shape with its free sizes by name. ``now`` is the type at the sizes that are counted."""
    if not (isinstance(type_, TensorType) and isinstance(now, TensorType)):
        return type_text(type_)
    if type_.shape is None or now.shape is None:
        return shape_text(type_)
    return f"[{', '.join(map(size_text, type_.shape, now.shape))}]"


def named_type_text(type_: Type, now: Type) -> str:
    shape = named_shape_text(type_, now)
    return dtype_text(type_) + shape if isinstance(type_, TensorType) else shape


def dtype_text(type_: Type) -> str:
    return str(type_).partition("[")[0] if isinstance(type_, TensorType) else type_text(type_)


def type_text(type_: Type) -> str:
    if isinstance(type_, TensorType):
        return dtype_text(type_) + shape_text(type_)
    return f"{str(type_).partition('<')[0]}<{type_text(type_.element)}>"
