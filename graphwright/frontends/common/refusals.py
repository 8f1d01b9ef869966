"""The parts of error messages that several formats share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from graphwright.errors import GraphwrightError, InputError, ModelError
from graphwright.text import count_of, one_line


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Put ``subject``, such as a layer's name, before the message of an error from the block."""
    try:
        yield
    except GraphwrightError as error:
        raise type(error)(f"{subject}: {error}") from error


@contextmanager
def catching_damage(title: str, kind: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Report ``errors`` as damage to the file, for a block that trusts its layout."""
    try:
        yield
    except RecursionError:
        raise ModelError(f"{title} is damaged: its description is nested too deeply") from None
    except errors as error:
        cause = f"{error} is missing" if type(error) is KeyError else str(error)
        raise ModelError(f"{title} is damaged, or is not {kind}: {cause}") from error


def check_input_names(asked: Iterable[str], inputs: Collection[str], prefix: str = "") -> None:
    """Refuse the first name that is none of the model's ``inputs``."""
    for name in asked:
        if name not in inputs:
            listed = ", ".join(map(repr, inputs)) or "none"
            raise InputError(f"{prefix}the model has no input {name!r}. Its inputs are {listed}")


def list_missing(
    title: str, missing: Mapping[str, Sequence[str]], kind: str = "operator", item: str = "node"
) -> str:
    """A heading and a line for each operator that a model uses and we lack, the commonest first.

    ``missing`` has the names of each operator's nodes.
    """
    lines = [f"{title} uses {count_of(len(missing), kind)} that graphwright does not have"]
    width = max(map(len, missing))
    for operator, names in sorted(missing.items(), key=lambda pair: -len(pair[1])):
        first = "first " if len(names) > 1 else ""
        lines.append(f"  {operator:<{width}}   {count_of(len(names), item)}, {first}{names[0]}")
    return "\n".join(map(one_line, lines))
