"""model.js, as a program in Node.js uses it."""

import json
import shutil

import numpy as np
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.ir.state import State
from tests.emitters.wasm.scripts import emitted, run_script
from tests.support.models import parse

NET = """
net (float[n, 2] x, int64[n] at, bool on) => (float[n, 2] y, float[n] picked, float[2] noise)
    <float[2] w = {2, 3}, float[3] table = {10, 20, 30}> {
    scaled = Mul (x, w)
    y = Where (on, scaled, x)
    picked = Gather (table, at)
    noise = RandomUniform <shape = [2]> ()
}
"""
ODD = 'a"\\*/\u2028${b}'
START = f"""
const ODD = {json.dumps(ODD)};
const on = {{ data: Uint8Array.of(1), shape: [] }};
const good = {{ x: floats([1, 2], 1, 2), ["__proto__"]: longs([2], 1), on }};
const model = await load();
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = parse(NET)
    model.graph.input[1].name = model.graph.node[2].input[1] = "__proto__"
    model.graph.output[1].name = model.graph.node[2].output[0] = ODD
    return emitted(gw.load(model), tmp_path_factory)


def test_results_outlive_later_runs_and_growing_memory(folder):
    code = """
    const first = model.run(good), n = 1 << 21;
    const large = model.run({
      x: floats(new Float32Array(2 * n).fill(1), n, 2),
      ["__proto__"]: { data: new BigInt64Array(n), shape: [n] },
      on,
    });
    const empty = model.run({ x: floats([], 0, 2), ["__proto__"]: longs([], 0), on });
    const again = model.run({ ...good, x: first.y });
    assert.notDeepEqual(again.noise, first.noise);
    model.free();
    assert.throws(() => model.stream().run(good), /has been freed/);
    print([first.y, first[ODD], empty.y, again.y].map(plain));
    print([large.y.data.at(-1), large.y.shape]);
    """
    assert run_script(folder, START + code) == [
        [[[2, 6], [1, 2]], [[30], [1]], [[], [0, 2]], [[4, 18], [1, 2]]],
        [3, [1 << 21, 2]],
    ]


WRONG_INPUTS = {
    "undefined": "must be an object of tensors by name",
    "{ x: good.x, on }": 'missing input "__proto__"',
    "{ ...good, z: on }": 'there is no input "z". The inputs are "x", "__proto__", "on"',
    "{ ...good, x: good.x.data }": "must be { data, shape }",
    "{ ...good, x: { data: [1, 2], shape: [1, 2] } }": "must be Float32Array, not Array",
    "{ ...good, x: longs([1, 2], 1, 2) }": "must be Float32Array, not BigInt64Array",
    "{ ...good, x: floats([1, 2], 2) }": "must have shape [n, 2], not [2]",
    "{ ...good, x: floats([1], 0.5, 2) }": "must have shape [n, 2], not [0.5, 2]",
    "{ ...good, x: floats([1], 1, 2) }": "has 1 items, and the shape [1, 2] needs 2",
    "{ ...good, on: { data: Uint8Array.of(2), shape: [] } }": "must be 0 or 1",
    "{ ...good, ['__proto__']: longs([2 ** 32], 1) }": "out of",
}


def test_wrong_inputs_are_named_and_do_no_harm(folder):
    code = f"""
    for (const inputs of [{", ".join(WRONG_INPUTS)}]) {{
      assert.throws(() => model.run(inputs), (error) => (print(error.message), true));
      assert.deepEqual(plain(model.run(good).y), [[2, 6], [1, 2]]);
    }}
    """
    for message, cause in zip(run_script(folder, START + code), WRONG_INPUTS.values(), strict=True):
        assert cause in message


def test_loading_from_elsewhere(folder):
    code = """
    const url = (name) => new URL(name, import.meta.url);
    const [wasm, bin] = ["model.wasm", "model.bin"].map((name) => fs.readFileSync(url(name)));
    const offset = Uint8Array.of(0, ...bin).subarray(1);
    const sources = [offset, offset.slice().buffer, url("model.bin").href, "a model #1/model.bin"];
    for (const weights of sources) {
      assert.deepEqual((await load({ wasm, weights })).run(good).y, model.run(good).y);
    }
    const flipped = (bytes, at) => bytes.map((byte, index) => byte ^ (index === at));
    for (const [files, cause] of [
      [{ weights: wasm }, /not a model.bin/],
      [{ weights: bin.subarray(0, -1) }, /truncated or damaged/],
      [{ weights: flipped(bin, 48) }, /truncated or damaged/],
      [{ weights: flipped(bin, 20) }, /model.bin: .* another model/],
      [{ weights: "absent.bin" }, /absent.bin/],
      [{ weights: 3 }, /URLs, paths or bytes, not Number/],
      [{ wasm: bin }, /cannot load model.wasm/],
      [{ wasm: wasm.map((x, i) => x ^ (wasm.subarray(i, i + 32).equals(bin.subarray(16, 48)))) },
       /model.wasm: .* another model.js/],
    ]) await assert.rejects(load(files), cause);
    print(WebAssembly.Module.imports(new WebAssembly.Module(wasm)).map((row) => row.module));
    """
    assert run_script(folder, START + code) == [["host", "host"]]


def test_the_types_name_the_ports(folder):
    types = (folder / "model.d.ts").read_text("ascii")
    assert "  __proto__: Tensor<BigInt64Array>;" in types
    assert f"  {json.dumps(ODD)}: Tensor<Float32Array>;" in types


def test_the_ports_are_known_without_a_manifest(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    source = frontends.open(copy, frontends.ReadOptions())
    assert source.ports.input_names == ["x", "__proto__", "on"]
    assert source.ports.output_names == ["y", ODD, "noise"]


def test_a_result_past_the_address_space_is_refused(tmp_path_factory):
    model = parse("net (float[n, 1] a, float[1, m] b) => (float[n, m] y) { y = Add (a, b) }")
    code = """
    const model = await load(), zeros = (n, m) => floats(new Float32Array(n * m), n, m);
    for (const n of [2 ** 15, 2 ** 15 + 1, 2 ** 16]) {
      assert.throws(() => model.run({ a: zeros(n, 1), b: zeros(1, n) }), /not enough memory/);
    }
    print(plain(model.run({ a: floats([1], 1, 1), b: floats([2], 1, 1) }).y));
    """
    assert run_script(emitted(gw.load(model), tmp_path_factory), code) == [[[3], [1, 1]]]


DECODER = """
net (int64[b, n] input_ids, int64[b, all] attention_mask, int64[b, n] position_ids,
     int64[b, past] past_key_values, float[b, 2] peak)
    => (ids, mask, positions, seen, present, next_peak) {
    present = Concat <axis = 1> (past_key_values, input_ids)
    ids = Neg (present)
    mask = Neg (attention_mask)
    positions = Neg (position_ids)
    seen = Neg (peak)
    next_peak = Add (peak, peak)
}
"""
CALLS = [
    {"input_ids": [[1, 2, 3], [4, 5, 6]], "attention_mask": [[0, 1, 1], [1, 1, 0]]},
    {"input_ids": [[7], [8]]},
    {"input_ids": [[1, 2], [3, 4]], "position_ids": [[10, 20], [3, 4]]},
    {"input_ids": [[9], [9]], "attention_mask": [[0], [1]]},
    {"input_ids": [[5], [5]], "attention_mask": [[1] * 8, [0] + [1] * 7]},
]


def test_streams_do_what_pythons_do(tmp_path_factory):
    graph = gw.load(parse(DECODER), state={"present": "past_key_values", "next_peak": "peak"})
    graph.state[1] = State("next_peak", "peak", np.float32([[0.5, 3]]))
    code = f"""
    const model = await load(), [stream, other] = [model.stream(), model.stream()];
    const mapped = (object, change) =>
      Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
    for (let round = 0; round < 2; round++, stream.reset()) {{
      for (const call of {json.dumps(CALLS)}) {{
        const inputs = mapped(call, (rows) => longs(rows.flat(), rows.length, rows[0].length));
        print(mapped(stream.run(inputs), plain));
        other.run({{ input_ids: longs([1], 1, 1) }});
        assert.throws(() => stream.run({{ input_ids: longs([1], 1, 1) }}), /2 rows so far/);
        assert.throws(() => stream.run({{ ...inputs, peak: floats([]) }}), /no input "peak"/);
      }}
    }}
    """
    stream = gw.compile(graph, "numpy").stream()
    results = [stream.run({k: np.int64(x) for k, x in call.items()}) for call in CALLS]
    expected = [{k: [y.ravel().tolist(), list(y.shape)] for k, y in x.items()} for x in results]
    assert run_script(emitted(graph, tmp_path_factory), code) == expected * 2
