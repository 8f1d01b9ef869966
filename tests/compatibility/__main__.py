"""Write a release's samples, and pin its public names."""

import sys
from pathlib import Path

from tests.compatibility import storing, surface

folder = Path(__file__).parents[1] / "data" / "stored" / sys.argv[1]
if folder.exists():
    sys.exit(f"{folder} exists, and stored samples are never written again")
storing.store(folder)
surface.record()
