"""What the files and the identifiers of emitted C start with.

The name ``vad`` gives ``vad.c``, ``vad.h``, ``vad.bin`` and ``vad_main.c``, functions and types
such as ``vad_run``, and constants such as ``VAD_OK``. Every public identifier has one of the two
prefixes, so the headers of several models can be included in one file.

``vad_run`` takes and returns every port, with the state last. A model with state also has
``vad_step``, which keeps the state and exchanges only the other ``VAD_STEP_INPUT_COUNT`` inputs and
``VAD_STEP_OUTPUT_COUNT`` outputs, and ``vad_reset``, which goes back to the first state.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from graphwright.errors import InputError

DEFAULT = "model"
MAX_LENGTH = 48

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")

_RESERVED = {
    "it is a keyword of C or C++": """
        alignas alignof asm auto bool break case catch char class const constexpr continue default
        delete do double else enum explicit export extern false float for friend goto if inline int
        long namespace new nullptr operator private protected public register restrict return short
        signed sizeof static struct switch template this throw true try typedef typename typeof
        union unsigned using virtual void volatile while""",
    "its header would hide one of the system's": """
        alloca arm_acle arm_neon assert complex corecrt crtdefs ctype direct dirent dlfcn elf endian
        err errno error fcntl features fenv getopt glob immintrin intrin inttypes io iso646 limits
        link locale malloc math memory newlib poll process pthread pwd regex sched search semaphore
        setjmp signal stdalign stdarg stdatomic stdbit stdbool stddef stdint stdio stdlib
        stdnoreturn string strings syslog termios tgmath threads time uchar unistd vadefs
        wasm_simd128 wchar wctype windows""",
    "the system's C library has identifiers or files that start with it": """
        aio c epoll f gai m memfd obstack pthread_key r s thrd timer timerfd tss vt w x""",
    "CMake keeps it for a target of its own": """
        all all_build clean edit_cache help install package package_source preinstall rebuild_cache
        run_tests zero_check""",
    "Windows keeps it for a device, and cannot have such a file": "aux con nul prn "
    + " ".join(f"{port}{number}" for port in ("com", "lpt") for number in range(10)),
}


@dataclass(frozen=True)
class Naming:
    """``stem`` starts the files, ``prefix`` functions and types, and ``upper`` constants.

    None of them ends in an underscore.
    """

    stem: str

    @property
    def prefix(self) -> str:
        return self.stem

    @property
    def upper(self) -> str:
        return self.stem.upper()

    @classmethod
    def of(cls, name: str | None) -> Naming:
        """The naming for ``--name``, or an error that says why the name cannot serve."""
        if name is None:
            return cls(DEFAULT)
        if reason := _objection(name):
            raise InputError(f"{name!r:.80} cannot be the name of a model in C: {reason}")
        return cls(name)


def _objection(name: object) -> str | None:
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        return (
            "use ASCII letters and digits, with a letter first and single underscores between "
            "them, as in wake_word2"
        )
    if len(name) > MAX_LENGTH:
        return f"it has over {MAX_LENGTH} characters"
    # Constants are in upper case, and many file systems ignore case.
    word = name.lower()
    if word.split("_")[0] == "gw":
        return "the kernels' own identifiers start with gw_"
    if word.endswith("_step"):
        return "its constants would be those of the model without _step in its name"
    return next((reason for reason, words in _RESERVED.items() if word in words.split()), None)
