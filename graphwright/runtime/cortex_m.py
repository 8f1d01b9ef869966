"""Building a program for a Cortex-M board that qemu emulates, and starting it there."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from graphwright.errors import InputError

BOARDS = {"mps2-an385": "Cortex-M3", "mps2-an386": "Cortex-M4"}
"""Those whose memory the linker script describes."""

_FILES = Path(__file__).parents[1] / "templates" / "c" / "cortex_m"

BUILD_ARGUMENTS = (
    *("--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections"),
    *("-T", str(_FILES / "memory.ld"), str(_FILES / "startup.c")),
)


def is_board(emulator: Sequence[str]) -> bool:
    """Whether the command emulates a whole board. One that has no start-up code is refused."""
    if not any(Path(word).name.startswith("qemu-system-") for word in emulator):
        return False
    machines = [b for a, b in pairwise(emulator) if a in ("-M", "-machine", "--machine")]
    if not any(x.partition(",")[0].removeprefix("type=") in BOARDS for x in machines):
        known = " and ".join(f"-M {board} ({core})" for board, core in BOARDS.items())
        raise InputError(f"of qemu's boards, graphwright has start-up code only for {known}")
    return True


def short_name(path: Path, work: Path) -> str:
    """A name for ``path`` relative to ``work``, where qemu runs. A file elsewhere gets a link."""
    if path.is_relative_to(work):
        return str(path.relative_to(work))
    (work / path.name).symlink_to(path)
    return path.name


def qemu_arguments(program: Path, arguments: Sequence[str]) -> list[str]:
    """Semihosting passes one line of text, so no argument may hold a space or a comma."""
    line = "".join(f",arg={word}" for word in ("model", *arguments))
    return [
        *("-display", "none", "-monitor", "none", "-serial", "null", "-nic", "none"),
        *("-semihosting-config", f"enable=on,target=native{line}", "-kernel", str(program)),
    ]
