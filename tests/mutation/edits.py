"""Random edits of bytes, of protobuf messages and of JSON. Each returns a word on what it did."""

import copy
import re

from onnx import TensorProto, defs, numpy_helper

from graphwright.ir.registry import OPS

_INTEGERS = [
    *(-3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 9, 11, 16, 65, 1000),
    *(2**31 - 1, 2**31, 2**40, 2**62, 2**63 - 1, -(2**31), -(2**63)),
]
_FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e30, float("inf"), float("nan")]
_WORDS = ["", "x", "ü", "../x", "/", "a\0b", "a\nb", "float64", "int8", "bool", "object"]
_OP_TYPES = sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain})
_LITERALS = ["0", "-1", "7", "2147483648", "9" * 30, "1e999", "None", "True", "[]", '"a"', "self"]


def edit_bytes(random, data):
    """The damaged bytes, and the word."""
    start, length = random.randrange(len(data)), random.choice([1, 2, 4, 8, 64])
    kind = random.choice(["flip", "flip", "flip", "fill", "truncate", "insert", "delete", "splice"])
    end, piece = start + length, b""
    match kind:
        case "flip":
            end, piece = start + 1, bytes([data[start] ^ 1 << random.randrange(8)])
        case "fill":
            piece = random.choice([b"\0", b"\xff"]) * len(data[start:end])
        case "truncate":
            end = len(data)
        case "insert":
            end, piece = start, random.randbytes(length)
        case "splice":
            piece = data[random.randrange(len(data)) :][:length]
    return data[:start] + piece + data[end:], f"{kind} {end - start} at {start}"


def edit_code(random, data):
    """Replace a word or a number of source code by another, or drop or repeat a line."""
    text = data.decode()
    if random.random() < 0.2:
        lines = text.splitlines(keepends=True)
        at, count = random.randrange(len(lines)), random.choice([0, 2])
        lines[at : at + 1] = [lines[at]] * count
        return "".join(lines).encode(), f"line {at + 1} occurs {count} times"
    pattern = random.choice(
        [r"(?<=[(\[ ])-?\d+\.?\d*", r"(?<=[(\[ ])\w+(?=[,)\]])", r"(?<=torch\.)\w+", r"\w+"]
    )
    words = list(re.finditer(pattern, text)) or list(re.finditer(r"\w+", text))
    old = random.choice(words)
    new = random.choice([random.choice(words)[0], random.choice(_LITERALS)])
    edited = text[: old.start()] + new + text[old.end() :]
    return edited.encode(), f"{old[0]} at {old.start()} is {new}"


def edit_message(random, model):
    """Change one field. Each kind of field is as likely as any other, however many there are."""
    slots, names = {}, set()
    for message in _messages(model):
        for field, value in message.ListFields():
            slots.setdefault(field.full_name, []).append((message, field))
            if field.type == field.TYPE_STRING:
                names.update(value if field.is_repeated else [value])
    kinds = sorted(slots)
    weights = [4 if "Attribute" in kind or "_data" in kind else 1 for kind in kinds]
    message, field = random.choice(slots[random.choices(kinds, weights)[0]])
    words = _OP_TYPES if field.name == "op_type" else sorted(names) * 3 + _WORDS
    old = getattr(message, field.name)
    if random.random() < 0.08 or (field.message_type and not field.is_repeated):
        message.ClearField(field.name)
        return f"clear {field.full_name}"
    if field.name == "raw_data" and message.data_type in (TensorProto.INT64, TensorProto.FLOAT):
        return _edit_tensor(random, message)
    try:
        if not field.is_repeated:
            setattr(message, field.name, _other(random, old, words))
        elif field.message_type or random.random() < 0.3:
            return f"{_edit_list(random, old)} in {field.full_name}"
        else:
            index = random.randrange(len(old))
            old[index] = _other(random, old[index], words)
    except ValueError:  # Out of the field's range.
        return edit_message(random, model)
    return f"{field.full_name} = {getattr(message, field.name)!r:.80}"


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _messages(inner)


def _edit_tensor(random, tensor):
    try:
        items = numpy_helper.to_array(tensor).copy()
        items.flat[random.randrange(items.size)] = new = _other(random, items.item(0), [])
    except (
        ValueError,
        IndexError,
        KeyError,
        TypeError,
    ):  # Empty, or already spoilt.
        return "nothing"
    tensor.raw_data = items.tobytes()
    return f"an item of {tensor.name!r} = {new}"


def _edit_list(random, items):
    index = random.randrange(len(items))
    if random.random() < 0.5:
        del items[index]
        return "drop an item"
    items.append(copy.deepcopy(items[index]))
    return "repeat an item"


def _other(random, old, words):
    """Another value of the same type."""
    match old:
        case bool():
            return not old
        case int():
            return random.choice([*_INTEGERS, *[old + 1, old - 1] * 4])
        case float():
            return random.choice(_FLOATS)
        case bytes():
            return random.choice([old[:-1], b"\xff", *(word.encode() for word in _WORDS)])
    return random.choice(words)


def edit_json(random, root):
    """Change one item. Each key is as likely as any other, however often it occurs."""
    slots, words = {}, set()
    for key, parent, place in _slots(root, ""):
        slots.setdefault(key, []).append((parent, place))
        if isinstance(parent[place], str):
            words.add(parent[place])
    key = random.choice(sorted(slots))
    parent, place = random.choice(slots[key])
    old, chance = parent[place], random.random()
    if chance < 0.08:
        del parent[place]
        return f"delete in {key}"
    if chance < 0.2 or old is None or isinstance(old, dict) or old == []:
        donor, there = random.choice(slots[random.choice([key, random.choice(sorted(slots))])])
        parent[place] = copy.deepcopy(random.choice([None, [], {}, 1, -1.5, "x", donor[there]]))
    elif isinstance(old, list):
        return f"{_edit_list(random, old)} in {key}"
    else:
        parent[place] = _other(random, old, sorted(OPS) if key == "op" else sorted(words) + _WORDS)
    return f"{key}: {old!r:.40} -> {parent[place]!r:.40}"


def _slots(item, key):
    """Every place in a tree, under the name of the nearest key and the type that it holds."""
    if isinstance(item, dict | list):
        for place in list(item) if isinstance(item, dict) else range(len(item)):
            inner = place if isinstance(item, dict) else key
            label = inner if isinstance(item, dict) else f"{key}[{type(item[place]).__name__}]"
            yield label, item, place
            yield from _slots(item[place], inner)
