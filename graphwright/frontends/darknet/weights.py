"""Reading a ``.weights`` file: a short header, and then nothing but float32 in layer order."""

from __future__ import annotations

import math
from pathlib import Path

from graphwright.errors import ModelError
from graphwright.files import check_file, guess_kind
from graphwright.ir.mapped import map_bytes
from graphwright.ir.types import Array

_LONGEST_HEADER = 20


class Weights:
    """The numbers of a file, handed out in order as views of it."""

    def __init__(self, path: Path) -> None:
        check_file(path)
        self._path, self._bytes = path, map_bytes(path)
        major, minor, _ = self._bytes[:12].view("<i4").tolist() if self._has(16) else (-1, -1, -1)
        # After the version comes the number of images seen, which grew to 8 bytes in 0.2.
        self._at = _LONGEST_HEADER if major * 10 + minor >= 2 else 16
        if not (0 <= major < 1 << 16 and 0 <= minor < 1 << 16 and self._has(self._at)):
            raise ModelError(f"{path} does not start as Darknet's weights do{guess_kind(path)}")
        self.is_transposed = max(major, minor) > 1000
        """Connected layers are stored with a row for each input."""

    def _has(self, size: int) -> bool:
        return len(self._bytes) >= size

    @property
    def position(self) -> int:
        return self._at

    def take(self, *shape: int) -> Array:
        start, end = self._at, self._at + 4 * math.prod(shape)
        if not self._has(end):
            raise ModelError(
                f"its weights go on to byte {end:,}, but {self._path.name} has only "
                f"{len(self._bytes):,}. The file is cut short, or belongs to another cfg"
            )
        self._at = end
        return self._bytes[start:end].view("<f4").reshape(shape)

    def check_used_up(self, last: str) -> None:
        """The file holds no shapes, so its length is the only sign that it fits."""
        if left := len(self._bytes) - self._at:
            raise ModelError(
                f"{self._path.name} has {left:,} bytes left over after {last}. "
                "It belongs to another cfg, perhaps one with other filters or classes"
            )
