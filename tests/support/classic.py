"""The models of data/classic.py as subjects."""

import functools
from pathlib import Path

from tests.support.torch_models import Subject, random_inputs, real_file

PATH = Path(__file__).parents[1] / "data" / "classic.py"

# Each model's symbolic axes, and then inputs of other sizes than the traced ones.
OTHER_SIZES = {
    "PadModes": ("...w .....", [(2, 3, 5, 4), (1, 2, 3, 4, 5)]),
    "Decoder": ("n.", [(1, 16)]),
    "SameConv": ("..hw", [(2, 3, 16, 17)], [(2, 3, 9, 24)], [(2, 3, 2, 1)]),
    "UnetUp": ("..hw ..yx", [(1, 4, 5, 16), (1, 8, 4, 6)], [(1, 4, 6, 6), (1, 8, 3, 3)]),
    "ReflectUp": ("n.hw", [(1, 4, 2, 6)]),
    "Patches": ("n.hw", [(3, 3, 9, 2)]),
    "Aliases": (".. .",),
    "Cbhg": ("nt. n", [(3, 9, 8), [6, 6, 1]], [(2, 12, 8), [11, 3]], [(1, 1, 8), [1]]),
    "PackedLstm": ("tn. n", [(8, 4, 3), [8, 1, 5, 2]], [(5, 2, 3), [2, 4]]),
    "AttentionRnn": ("nt", [[[3, 8, 2, 2, 0, 11, 29]]]),
    "Recommender": ("nt", [[[0, 4, 9], [3, 3, 39], [0, 0, 1]]]),
    "WaveNet": ("n.t", [(3, 4, 13)], [(1, 4, 8)]),
    "TimeMajorConv": ("tn.", [(4, 3, 3)]),
    "Inception": ("..hw", [(1, 3, 15, 7)]),
}
EXAMPLES = {kind.__name__: inputs for kind, inputs in real_file(PATH).cases().items()}


@functools.cache
def subject(name):
    axes, *others = OTHER_SIZES[name]
    return Subject(PATH, name, axes, EXAMPLES[name], *(random_inputs(*each) for each in others))
