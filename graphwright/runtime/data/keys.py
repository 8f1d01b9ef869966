"""The keys under which arrays with any names at all go into a ``.npz`` file."""

from __future__ import annotations

import re
from collections.abc import Sequence

_UNSAFE = re.compile(r"\0|(?<![^/\\:])\.\.(?=[/\\])")
"""A NUL ends a member's name, and ``..`` climbs out of the folder that the file is unzipped in.

A leading slash stays: exporters start most names with one, and unzipping drops it.
"""
_LONGEST = 16_000
"""Characters of up to four bytes, where a zip file has room for 65,535 bytes."""


def npz_keys(names: Sequence[str]) -> list[str]:
    """For each name, the key that ``np.load`` will give: the name itself wherever that can be.

    What is unsafe is percent-encoded, and a key that would hide another gets a number.
    """
    wanted = [_UNSAFE.sub(_encoded, name)[:_LONGEST] for name in names]
    keys, taken = list(wanted), set[str]()
    for index in sorted(range(len(names)), key=lambda i: wanted[i] != names[i]):
        number = 0
        # np.load also answers to a member's whole name, so "a.npy" would be the array "a".
        while not taken.isdisjoint(forms := (keys[index], f"{keys[index]}.npy")):
            number += 1
            keys[index] = f"{wanted[index]}_{number}"
        taken.update(forms)
    return keys


def _encoded(match: re.Match[str]) -> str:
    return "".join(f"%{ord(character):02X}" for character in match[0])
