"""Damaging a file of each format, mostly behind its checksums so that its reader sees it."""

import hashlib
import io
import json
import struct
import zipfile

import h5py
import numpy as np
import onnx

from graphwright.ir.mapped import padded
from graphwright.outputs.seals import BLANK_SEAL
from tests.mutation import caffe, darknet, tensorflow, tflite
from tests.mutation.edits import edit_bytes, edit_code, edit_json, edit_message

_GW_PREAMBLE = struct.Struct("<8sQQ")


def damage(random, original):
    """The files to write, by name, and what was done to them."""
    name = f"model{original.suffix}"
    files = {name: original.data, **original.beside}
    if random.random() < 0.1 or original.suffix == ".onnxtxt":
        name = random.choice(sorted(files))
        files[name], what = edit_bytes(random, files[name])
    else:
        files[name], what = _BY_SUFFIX[original.suffix](random, original.data)
    return files, what


def _several(random, edit, subject):
    return "; ".join(edit(random, subject) for _ in range(random.choice([1, 1, 1, 2, 3])))


def _onnx(random, data):
    if random.random() < 0.25:
        return edit_bytes(random, data)
    model = onnx.ModelProto.FromString(data)
    what = _several(random, edit_message, model)
    return model.SerializeToString(), what


def _json(random, text):
    tree = json.loads(text)
    what = _several(random, edit_json, tree)
    return json.dumps(tree).encode(), what


def _gw(random, data):
    body = data[: -len(BLANK_SEAL)]
    if random.random() < 0.25:
        body, what = edit_bytes(random, body)
    else:
        magic, version, length = _GW_PREAMBLE.unpack_from(body)
        start = _GW_PREAMBLE.size
        text, what = _json(random, body[start : start + length])
        text = text.ljust(padded(start + len(text)) - start)
        body = _GW_PREAMBLE.pack(magic, version, len(text)) + text + body[start + length :]
    return body + b"sha256:" + hashlib.sha256(body).hexdigest().encode(), what


def _keras(random, data):
    if data.startswith(b"\x89HDF"):
        return _hdf5(random, data)
    members = _unzipped(data)
    name = random.choices(["config.json", "model.weights.h5", "metadata.json"], [12, 7, 1])[0]
    edit = _hdf5 if name.endswith(".h5") else random.choices([_json, edit_bytes], [9, 1])[0]
    members[name], what = edit(random, members[name])
    return _zipped(members), f"{name}: {what}"


def _torchscript(random, data):
    members = _unzipped(data)
    suffix = random.choices([".py", ".pkl", ""], [6, 3, 1])[0]
    name = random.choice([x for x in members if x.endswith(suffix) and members[x]])
    edit = edit_code if suffix == ".py" and random.random() < 0.9 else edit_bytes
    members[name], what = edit(random, members[name])
    return _zipped(members), f"{name}: {what}"


def _unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content)
    return buffer.getvalue()


def _hdf5(random, data):
    if random.random() < 0.4:
        whats = []
        for _ in range(random.choice([1, 4, 16])):  # Much of an HDF5 file is padding.
            data, what = edit_bytes(random, data or b"\0")
            whats.append(what)
        return data, "; ".join(whats)
    with h5py.File(buffer := io.BytesIO(data), "r+") as file:
        if "model_config" in file.attrs and random.random() < 0.7:
            text, what = _json(random, file.attrs["model_config"])
            file.attrs["model_config"] = text.decode()
        else:
            what = _edit_entry(random, file)
    return buffer.getvalue(), what


def _edit_entry(random, file):
    names = []
    file.visit(names.append)
    datasets = [name for name in names if isinstance(file[name], h5py.Dataset)]
    name = random.choice(random.choice([names, datasets or names, datasets or names]))
    shape = list(getattr(file[name], "shape", ())) or [2]
    del file[name]
    kind = random.choice(["delete", "shape", "shape", "rank", "dtype", "group", "cycle"])
    match kind:
        case "shape":
            shape[random.randrange(len(shape))] = random.choice([0, 1, 7, 2**28, 2**40])
            file.create_dataset(name, shape, "f4", chunks=True if all(shape) else None)
        case "rank":
            file[name] = np.ones(random.choice([shape[1:], [1, *shape], [*shape, 2]]), "f4")
        case "dtype":
            file[name] = np.ones(
                shape, random.choice(["i1", "u8", ">f8", "c8", "S3", "?", "f4,i2"])
            )
        case "group":
            file.create_group(name)
        case "cycle":
            file[name] = file["/"]
    return f"{kind} of {name} {shape}"


_BY_SUFFIX = {
    ".onnx": _onnx,
    ".cfg": darknet.damage,
    ".gw": _gw,
    ".prototxt": caffe.damage,
    ".caffemodel": edit_bytes,
    ".keras": _keras,
    ".h5": _hdf5,
    ".pb": tensorflow.damage,
    ".pt": _torchscript,
    ".tflite": tflite.damage,
}
