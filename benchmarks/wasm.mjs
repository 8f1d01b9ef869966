// The timing loop of wasm.py. It prints the median milliseconds of a run: ours, then the peer's.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

// V8 first runs a quick translation, and optimises in the background what turns out to be hot.
const WARM_UP_MS = 800;
const TURN_MS = 50;

const { peer, model, folder, tensors, rounds } = JSON.parse(process.argv[2]);
const ort = createRequire(join(peer, "package.json"))("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(model), { logSeverityLevel: 4 });
// Imported as text, it is a module whatever a package.json above it says.
const code = readFileSync(join(folder, "model.js"), "base64");
const { load } = await import(`data:text/javascript;base64,${code}`);
const ours = await load({ wasm: join(folder, "model.wasm"), weights: join(folder, "model.bin") });

const [inputs, feeds] = [{}, {}];
for (const [name, file, dtype, array, shape] of tensors) {
  const data = new globalThis[array](new Uint8Array(readFileSync(file)).buffer);
  inputs[name] = { data, shape };
  feeds[name] = new ort.Tensor(dtype, data, shape);
}

async function time(run, milliseconds) {
  const start = performance.now();
  for (let calls = 1; ; calls++) {
    await run();
    const spent = performance.now() - start;
    if (spent >= milliseconds) return spent / calls;
  }
}

const runs = [() => ours.run(inputs), () => session.run(feeds)];
const times = runs.map(() => []);
for (const run of runs) await time(run, WARM_UP_MS);
for (let round = 0; round < rounds; round++) {
  for (const [index, run] of runs.entries()) times[index].push(await time(run, TURN_MS));
}
console.log(JSON.stringify(times.map((list) => list.sort((a, b) => a - b)[list.length >> 1])));
