"""A first look at a file that a user names, before the reader of its format sees it."""

from __future__ import annotations

import re
import stat
import zipfile
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError

MAX_EXPANSION = 100
FREE_EXPANSION = 256 << 20
"""A file may unpack to this many bytes, or to ``MAX_EXPANSION`` times its size if that is more."""

_LFS_POINTER = b"version https://git-lfs"
_KINDS = {
    rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|\?xml)": "a web page; download it again",
    rb"(?s)PK\x03\x04.{26}[^/]*/(data\.pkl|\.format_version)": "a PyTorch checkpoint",
    rb"\x80\x02\x8a\x0a": "a PyTorch checkpoint",
    rb"PK\x03\x04": "a zip archive",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x89GWIR": "a .gw file",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x1f\x8b": "compressed with gzip",
    rb"GGUF": "a GGUF file",
    rb"(?s).{4}TFL3": "a TensorFlow Lite model",
    rb"(?s).{4}ORTM": "in ONNX Runtime's .ort format",
    rb'(?s).{4}\0{4}\{"': "a safetensors file",
    rb'\s*\{\s*"': "JSON",
    rb"\s*<\s*ir_version": "an .onnxtxt file",
    rb"\x08[\x03-\x0f][\x12\x3a]": "an ONNX model",
}
"""What a file seems to be, by how it starts."""


def check_file(path: Path, *, may_be_empty: bool = False) -> None:
    """Refuse what is missing, unreadable, empty, not a regular file, or a Git LFS pointer."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):  # Opening a pipe would wait for a writer.
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise ModelError(f"{path} is not a file: it is {kind}")
        start = first_bytes(path)
    except FileNotFoundError:
        link = ": it is a link to nothing" if path.is_symlink() else ""
        raise ModelError(f"{path} does not exist{link}") from None
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    if not start and not may_be_empty:
        raise ModelError(f"{path} is empty")
    if start.startswith(_LFS_POINTER):
        raise ModelError(
            f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
        )


def guess_kind(path: Path, *expected: str) -> str:
    """A sentence to end a refusal, if the file seems to be of a kind that is not ``expected``."""
    start = first_bytes(path)
    kind = next((kind for pattern, kind in _KINDS.items() if re.match(pattern, start)), None)
    if kind is None or any(word in kind for word in expected):
        return ""
    return f". It seems to be {kind}"


def first_bytes(path: Path | str) -> bytes:
    with open(path, "rb") as file:
        return file.read(256)


def check_expansion(what: str, size: int, file_size: int) -> None:
    """Refuse a small file that declares a great deal of data."""
    if size > max(FREE_EXPANSION, MAX_EXPANSION * file_size):
        raise ModelError(
            f"{what} would unpack to {size:,} bytes from {file_size:,}, "
            f"and the limit is {MAX_EXPANSION} times the file's size"
        )


class Archive(zipfile.ZipFile):
    """A zip archive whose members take no more memory than ``check_expansion`` allows."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            total = sum(member.file_size for member in self.infolist())
            check_expansion(path.name, total, path.stat().st_size)
        except ModelError:
            self.close()
            raise

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        member = self.getinfo(name)
        # A header may understate the size, and only these two methods can be stopped at it.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(f"{name} is compressed by a method other than deflate")
        with self.open(member) as file:
            return file.read(member.file_size)
