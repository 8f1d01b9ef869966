// One run of the model in the folder that is the argument, on raw arrays in the working folder.
// Standard input lists the inputs' shapes and classes. The outputs' shapes go to shapes.json.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

try {
  const { load } = await import("./model.mjs");
  const [folder, { shapes, arrays }] = [process.argv[2], JSON.parse(readFileSync(0, "utf8"))];
  const model = await load({ wasm: join(folder, "model.wasm"), weights: join(folder, "model.bin") });
  const inputs = model.inputs.map((port, index) => {
    const { buffer } = new Uint8Array(readFileSync(`input${index}`));
    return [port.name, { data: new globalThis[arrays[index]](buffer), shape: shapes[index] }];
  });
  const results = model.run(Object.fromEntries(inputs));
  const outputs = model.outputs.map((port) => results[port.name]);
  outputs.forEach(({ data }, index) => writeFileSync(`output${index}`, data));
  writeFileSync("shapes.json", JSON.stringify(outputs.map(({ shape }) => shape)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
