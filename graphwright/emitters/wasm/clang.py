"""Finding and running a clang that compiles to WebAssembly."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from graphwright.errors import GraphwrightError

_SDK = "WASI_SDK_PATH"
_INSTALL = (
    "On Debian or Ubuntu: apt install clang lld wasi-libc libclang-rt-dev-wasm32\n"
    f"Elsewhere, unpack the WASI SDK and name its folder in {_SDK}."
)
_FLAGS = (
    *("--target=wasm32-wasi", "-O2", "-msimd128", "-mbulk-memory", "-msign-ext"),
    *("-mnontrapping-fptoint", "-fno-math-errno", "-DMODEL_NO_THREADS", "-DMODEL_NO_FILES"),
    *("-nostartfiles", "-Wl,--no-entry,--strip-all"),
    # With the stack first, an overflow traps instead of overwriting data.
    "-Wl,--stack-first,-z,stack-size=1048576",
    # The default vsnprintf can complain on stderr, for which the module would import WASI.
    "-lc-printscan-long-double",
)
_MISSING_PARTS = {
    r"unable to execute command.*(wasm-ld|posix_spawn)": "the linker wasm-ld",
    r"'[\w/-]+\.h' file not found|unable to find library -lc": "a WASI libc",
    r"cannot open .*libclang_rt": "clang's runtime library for wasm32",
    r"No available targets|unknown target": "a clang that has the wasm32 target",
}
_REPORTED_LINES = 12


def find() -> str:
    """The clang of the WASI SDK, if the environment names one, or else the one on the PATH."""
    sdk = os.environ.get(_SDK)
    found = shutil.which("clang", path=os.path.join(sdk, "bin") if sdk else None)
    if found is None:
        place = f"in the bin folder of {_SDK}" if sdk else "on the PATH"
        raise GraphwrightError(f"the wasm target needs clang, and none is {place}\n{_INSTALL}")
    return found


def build(compiler: str, source: Path, module: Path) -> None:
    """Compile one C file to a module that needs no WASI."""
    try:
        result = subprocess.run(
            [compiler, source, *_FLAGS, "-o", module],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise GraphwrightError(f"cannot start {compiler}: {error}\n{_INSTALL}") from None
    if result.returncode == 0 and module.is_file():
        return
    for pattern, part in _MISSING_PARTS.items():
        if re.search(pattern, result.stderr):
            raise GraphwrightError(f"the wasm target needs {part}, and found none\n{_INSTALL}")
    lines = result.stderr.replace(f"{source.parent}{os.sep}", "").splitlines()
    report = "".join(f"  {line[:200]}\n" for line in lines[:_REPORTED_LINES])
    raise GraphwrightError(
        f"{compiler} made no model.wasm (exit status {result.returncode})\n{report}{_INSTALL}"
    )
