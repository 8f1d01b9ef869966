"""Compiling and running an emitted TorchSharp folder, against a build that the user points to."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.emitters.templates import render
from graphwright.emitters.torchsharp.weights import read_tensors, write_tensors
from graphwright.errors import GraphwrightError
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import FunctionRunner, Runner

_VARIABLE = "GRAPHWRIGHT_TORCHSHARP"
_FRAMEWORK = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
_LONGEST_MESSAGE = 1500


def find_toolchain() -> tuple[Path, Path]:
    """The folder of TorchSharp's libraries, and that of the .NET 8 SDK."""
    library = Path(os.environ.get(_VARIABLE, ""))
    if not os.environ.get(_VARIABLE) or not (library / "TorchSharp.dll").is_file():
        raise UnavailableError(f"{_VARIABLE} does not name a folder that holds TorchSharp.dll")
    on_path = shutil.which("dotnet")
    root = os.environ.get("DOTNET_ROOT") or (on_path and Path(on_path).resolve().parent)
    if not root or not any(Path(root).glob("sdk/8.*")):
        raise UnavailableError("the .NET 8 SDK is neither in DOTNET_ROOT nor on the PATH")
    return library.resolve(), Path(root)


def start(folder: Path) -> Runner:
    """Run the C# in ``folder``. The compiler is called directly, so nothing is downloaded."""
    library, root = find_toolchain()
    scratch = tempfile.TemporaryDirectory()
    work = Path(scratch.name)

    def dotnet(*arguments: Path | str) -> None:
        paths = os.pathsep.join(filter(None, [str(library), os.environ.get("LD_LIBRARY_PATH")]))
        done = subprocess.run(
            [root / "dotnet", *arguments],
            env=os.environ | {"LD_LIBRARY_PATH": paths},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise GraphwrightError((done.stdout + done.stderr).strip()[:_LONGEST_MESSAGE])

    for file in library.iterdir():
        try:
            (work / file.name).symlink_to(file)
        except OSError:  # On Windows, links need a privilege.
            (shutil.copytree if file.is_dir() else shutil.copy)(file, work / file.name)
    program = Path(tempfile.mkdtemp(dir=work))
    app = work / f"{program.name}.dll"
    (program / "Program.cs").write_text(render("torchsharp/Program.cs"), "utf-8")
    settings = {"runtimeOptions": {"framework": _FRAMEWORK}}
    app.with_suffix(".runtimeconfig.json").write_text(json.dumps(settings))
    framework = max(root.glob("packs/Microsoft.NETCore.App.Ref/8.*/ref/net8.0"))
    references = [library / "TorchSharp.dll", *framework.glob("*.dll")]
    dotnet(
        max(root.glob("sdk/8.*/Roslyn/bincore/csc.dll")),
        *("-nologo", "-warn:0", f"-out:{app}", *(f"-r:{path}" for path in references)),
        *(program / "Program.cs", folder.resolve() / "Model.cs"),
    )

    def run(inputs: Sequence[Any], _keep_alive: object = scratch) -> list[Any]:
        given = {str(i): np.asarray(x) for i, x in enumerate(inputs)}
        write_tensors(given, program / "inputs")
        dotnet(app, folder.resolve() / "model.dat", program / "inputs", program / "outputs")
        return list(read_tensors(program / "outputs").values())

    return FunctionRunner(run, "TorchSharp")
