"""What the commands that only print give back."""

from collections.abc import Sequence
from typing import NamedTuple


class Report(NamedTuple):
    """A command's text, and the ``notes`` that its user should see beside it."""

    text: str
    notes: Sequence[str] = ()
    lacking: bool = False
    """Some target that was asked about cannot take the model."""
