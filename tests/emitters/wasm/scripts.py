"""Running JavaScript beside an emitted folder."""

import json
import subprocess

import graphwright as gw
from tests.support.wasm import skip_without_toolchain

PRELUDE = """
import assert from "node:assert/strict";
import fs from "node:fs";
import { load } from "./model.js";
const floats = (items, ...shape) => ({ data: Float32Array.from(items), shape });
const longs = (items, ...shape) => ({ data: BigInt64Array.from(items, BigInt), shape });
const plain = ({ data, shape }) => [Array.from(data, Number), shape];
const print = (value) => console.log(JSON.stringify(value));
"""


def emitted(graph, factory):
    skip_without_toolchain()
    gw.emit(graph, folder := factory.mktemp("wasm") / "a model #1", "wasm")
    (folder.parent / "package.json").write_text('{"type": "module"}')
    return folder


def run_script(folder, code):
    """What the code prints, line by line. The working directory is another than the folder."""
    (script := folder / "script.mjs").write_text(PRELUDE + code, "utf-8")
    done = subprocess.run(["node", script], capture_output=True, text=True, cwd=folder.parent)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
