"""Convert a published sentence encoder to PyTorch source, verify it, and run it."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import small_model

import graphwright as gw

PUBLISHED = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def download() -> str | None:
    """The published model (90 MB), or None where it cannot be had."""
    print(f"Fetching {PUBLISHED}", flush=True)
    try:
        gw.load(PUBLISHED)
    except gw.GraphwrightError as error:
        print(f"{error}\nThe small built-in model stands in.")
        return None
    return PUBLISHED


def graphwright(*arguments: object) -> None:
    """Show a command and run it, stopping if it fails."""
    command = ["graphwright", *map(str, arguments)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", *command]):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="use the built-in model")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write in")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    source = None if options.small else download()
    dest = options.out / ("minilm" if source else "small")
    if source is None:
        source = options.out / "small.onnx"
        small_model.write(source)

    graphwright("convert", source, "-o", dest)
    graphwright("run", source)
    print(f"\nThe PyTorch source is {dest / 'model.py'}")


if __name__ == "__main__":
    main()
