"""Record what is new in the public surface and in the kernels. Nothing is ever taken away."""

import argparse
from pathlib import Path

from tests.compatibility import kernels, storing, surface

parser = argparse.ArgumentParser(prog="python -m tests.compatibility", description=__doc__)
parser.add_argument("--store", type=Path, metavar="FOLDER", help="also write a release's samples")
folder = parser.parse_args().store
if folder is not None and folder.exists():
    parser.error(f"{folder} exists, and stored samples are never written again")

kernels.record()
surface.record()
if folder is not None:
    storing.store(folder)
