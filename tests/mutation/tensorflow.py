"""Sound TensorFlow models, and damage to their messages."""

import zipfile

from graphwright.frontends.tensorflow import SAVED_MODEL_START
from graphwright.frontends.tensorflow.protos import GraphDef, SavedModel
from tests.frontends.tensorflow.examples import ARCHIVE
from tests.mutation.edits import edit_bytes, edit_message

_FROZEN = """convolutions pools slices gathers resizing batch_norms joining conditions_v1
    conditions_v2 cases_v2 stacks_v2"""
_SAVED = ("layers", "first_generation")


def sound_files():
    """None has a loop: damage to its condition gives a valid model that never ends."""
    with zipfile.ZipFile(ARCHIVE) as archive:
        for name in _FROZEN.split():
            yield name, archive.read(f"{name}/model.pb"), {}
        for name in _SAVED:
            folder = f"{name}/model/"
            members = (x for x in archive.namelist() if x.startswith(folder))
            files = {x.removeprefix(folder): archive.read(x) for x in members}
            yield name, files.pop("saved_model.pb"), files


def damage(random, data):
    if random.random() < 0.2:
        return edit_bytes(random, data)
    message = (SavedModel if data.startswith(SAVED_MODEL_START) else GraphDef).FromString(data)
    what = "; ".join(edit_message(random, message) for _ in range(random.choice([1, 1, 2, 3])))
    return message.SerializeToString(), what
