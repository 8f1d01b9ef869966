"""Sound Caffe models, and damage to the settings in their prototxts."""

import re

from tests.mutation.edits import edit_bytes
from tests.support import caffe

_VALUES = ("0", "1", "-1", "2", "7", "65536", "2147483647", "0.5", "nan", "true", '"data"', "{}")


def sound_files():
    """The name, suffix and bytes of the file to damage, and its companion."""
    for name in ("classifier", "detector"):
        net = getattr(caffe, name)()
        text, weights = net.text.encode(), caffe.caffemodel(net.weights)
        yield name, ".prototxt", text, {"model.caffemodel": weights}
        if any(net.weights.values()):
            yield name, ".caffemodel", weights, {"model.prototxt": text}


def damage(random, data):
    if random.random() < 0.2:
        return edit_bytes(random, data)
    text = data.decode()
    words = list(re.finditer(r'"[^"]*"|(?<![\w"])[\d.]+|\b[A-Z_]+\b|true', text))
    word = random.choice(words)
    new = random.choice([random.choice(_VALUES), random.choice(_VALUES), random.choice(words)[0]])
    edited = text[: word.start()] + new + text[word.end() :]
    return edited.encode(), f"{word[0]} at {word.start()} is {new}"
