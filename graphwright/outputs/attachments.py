"""Copying the files that belong with a model, such as its tokenizer, beside an output."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from graphwright.errors import OutputError
from graphwright.outputs import manifest, seals
from graphwright.outputs.staging import Destination, staged

_KEY = "attachments"
"""The manifest's entry that gives, for each file that was copied, the outputs that it is for."""


def attach(files: Sequence[Path], folder: Path, output: str, force: bool) -> list[str]:
    """Copy ``files`` into ``folder`` in one step, for the output of that name. Gives notes.

    A file that was edited stays. If one is there for another model, none is copied: a config of
    one model beside the tokenizer of another would serve neither.
    """
    entries = manifest.read(folder)
    recorded = entries.get(_KEY)
    pairs = recorded.items() if isinstance(recorded, dict) else ()
    owners = {k: x for k, x in pairs if isinstance(x, list) and Path(k).name == k}

    def is_own(name: str) -> bool:
        return owners.get(name) == [output]

    def is_untouched(name: str) -> bool:
        path = folder / name
        return path.is_file() and seals.digest(path) == entries["sha256"].get(name)

    try:
        there = {x.name: x for x in files if os.path.lexists(folder / x.name)}
        same = [name for name, x in there.items() if filecmp.cmp(x, folder / name, shallow=False)]
        other = [] if force else [name for name in there if name not in same]
        if taken := [name for name in other if not is_own(name)]:
            raise OutputError(f"{folder / taken[0]} is there for something else. Use a new folder")
        edited = [name for name in other if not is_untouched(name)]
        copied = [x for x in files if x.name not in (*same, *edited)]
        names = {x.name for x in files}
        stale = [name for name in owners if name not in names and is_own(name)]
        dropped = list(filter(is_untouched, stale))
        new = {name: x for name, x in owners.items() if name not in stale}
        new |= {
            name: [*new[name], output] for name in same if output not in new.get(name, [output])
        }
        new |= {x.name: [output] for x in copied}
        if copied or new != owners:
            with staged(Destination(folder, True, True, files, is_addition=True)) as stage:
                for path in copied:
                    shutil.copyfile(path, stage.path / path.name)
                stage.finish({_KEY: new})
                stage.commit(dropped)
    except (OutputError, OSError) as error:
        return [f"the config and tokenizer in {files[0].parent} were not copied: {error}"]
    return [f"{folder / name} was edited, so it stays as it is" for name in edited]
