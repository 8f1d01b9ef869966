"""A model's ports and state, as pieces of JavaScript and TypeScript.

The model's own text appears only in string literals, which are JSON in ASCII.
"""

from __future__ import annotations

import json
import re
from typing import Any

from graphwright.ir import dims
from graphwright.ir.decoders import Decoder
from graphwright.ir.ports import Port, Ports
from graphwright.ir.state import State
from graphwright.ir.types import HALVES, Array, tensor_of

ARRAYS = {
    "bool": "Uint8Array",
    "float16": "Uint16Array",
    "bfloat16": "Uint16Array",
    "float32": "Float32Array",
    "float64": "Float64Array",
    "int64": "BigInt64Array",
    "uint64": "BigUint64Array",
    **{f"{kind.lower()}{n}": f"{kind}{n}Array" for kind in ("Int", "Uint") for n in (8, 16, 32)},
}


def describe(ports: Ports) -> dict[str, Any]:
    """What the templates of ``model.js`` and ``model.d.ts`` need."""
    decoder, plain = Decoder.of(ports), ports.without_state()
    filled = decoder.filled if decoder else ()
    dtypes = sorted({port.dtype.name for port in (*ports.inputs, *ports.outputs)})
    return {
        "arrays": {dtype: ARRAYS[dtype] for dtype in dtypes},
        "inputs": [
            _port(x) | {"is_state": x not in plain.inputs, "is_filled": x.name in filled}
            for x in ports.inputs
        ],
        "outputs": [_port(y) | {"is_state": y not in plain.outputs} for y in ports.outputs],
        "state": [_pair(pair) for pair in ports.state],
        "decoder": decoder,
    }


def _port(port: Port) -> dict[str, Any]:
    name, dtype, shape = port.record()
    sizes = ", ".join("any" if size is None else str(size) for size in shape or ())
    # Inputs that share a size must say so in the table, even if it has no name of the model's.
    declared = tensor_of(port.type).shape or ()
    labels = [size if isinstance(size, int) else dims.label(size) or str(size) for size in declared]
    return {
        "row": json.dumps({"name": name, "dtype": dtype, "shape": labels}),
        "key": name if re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) else json.dumps(name),
        "array": ARRAYS[dtype] + " | Uint8ClampedArray" * (dtype == "uint8"),
        "own_array": ARRAYS[dtype],
        "summary": f"{dtype}[{re.sub(r'[^A-Za-z0-9_, ()+-]', '_', sizes.replace('*', ' x '))}]",
    }


def _pair(pair: State) -> str:
    fields = f"output: {json.dumps(pair.output)}, input: {json.dumps(pair.input)}"
    if pair.first is not None:
        items = _items(pair.first)
        listed = ", ".join(items[:1] if len(set(items)) == 1 else items)
        fields += f", first: {{ shape: {list(pair.first.shape)}, items: [{listed}] }}"
    return f"{{ {fields} }}"


def _items(array: Array) -> list[str]:
    """The items as a typed array takes them. Python's JSON spells NaN and Infinity that way too."""
    flat = array.ravel()
    if flat.dtype in HALVES or flat.dtype.kind == "b":
        flat = flat.view(f"u{flat.itemsize}")
    suffix = "n" * (flat.dtype.kind in "iu" and flat.itemsize == 8)
    return [json.dumps(item) + suffix for item in flat.tolist()]
