"""Sound Darknet files, and damage to a cfg that leaves it well-formed."""

from tests.mutation.edits import edit_bytes
from tests.support import darknet

_VALUES = [
    "",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-9",
    "0.5",
    "255",
    "65536",
    "16777216",
    "1e99",
    "1,2",
    "x",
]
_KEYS = "size stride stride_x padding dilation groups from layers classes num mask crop_width"
_KINDS = "avgpool batchnorm connected crop local_avgpool region reorg3d sam scale_channels upsample"


def sound_files():
    for name, cfg, arrays in (
        ("detector", darknet.DETECTOR, darknet.detector_weights()),
        ("classifier", darknet.CLASSIFIER, darknet.classifier_weights()),
    ):
        yield name, darknet.cfg_bytes(cfg), {"model.weights": darknet.weights_bytes(arrays)}


def damage(random, data):
    if random.random() < 0.2:
        return edit_bytes(random, data)
    lines = data.decode().splitlines()
    at = random.randrange(len(lines))
    old, value = lines[at], random.choice(_VALUES)
    is_option = "=" in old
    changed = f"{old.split('=')[0]}={value}" if is_option else f"[{random.choice(_KINDS.split())}]"
    added = f"{old}\n{random.choice(_KEYS.split())}={value}"
    lines[at] = random.choice([changed, changed, added, ""])
    return "\n".join(lines).encode(), f"line {at + 1}, {old}, becomes {lines[at]!r}"
