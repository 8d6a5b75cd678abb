import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { slow } from "../tiers.ts";
import { folderWith, root, succeed } from "./bin.ts";

const program = `import { type PlacementPolicy, simulate } from "dsec-ts";
import { Dsec } from "dsec-ts/sdk";
import { Dsec as Service } from "dsec-ts/sdk/effect";
import * as Effect from "effect/Effect";

const placement: PlacementPolicy = { name: "first", sampleSize: Infinity, score: (node) => node.id };
const result = await Effect.runPromise(simulate({ file: "small.yaml", policies: { placement } }));
// @ts-expect-error -- passes only if the result has its real type
result.sandboxes.misspelt;
console.log(result.scenario.placement, result.sandboxes.completed, Dsec.name, typeof Service.layer);
`;

/** From a copy without `prepare`, which would rebuild the bin under the other tests. */
async function pack() {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const copy = folderWith({ "package.json": JSON.stringify({ ...manifest, scripts: {} }) });
  for (const name of manifest.files)
    cpSync(join(root, name), join(copy, name), { recursive: true });
  return join(copy, (await succeed(copy, "npm", "pack", "--silent")).trim());
}

async function installWithNpm(project) {
  const npm = [`NODE_EXTRA_CA_CERTS=${process.env.DSEC_OUTER_CA_CERTS}`, "npm"];
  const quick = ["--prefer-offline", "--no-audit", "--no-fund"];
  await succeed(project, "env", ...npm, "install", ...quick, await pack());
  return join(project, "node_modules/.bin/dsec");
}

/** The package finds only the dependencies that it declares, as after npm's install. */
async function unpackAndLink(project) {
  const home = join(project, "node_modules/dsec-ts");
  mkdirSync(home, { recursive: true });
  await succeed(home, "tar", "-xzf", await pack(), "--strip-components=1");
  const { bin, dependencies } = JSON.parse(readFileSync(join(home, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) {
    const link = join(project, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, "node_modules", name), link);
  }
  return join(home, bin.dsec);
}

async function expectToWork(install) {
  const project = folderWith({
    "package.json": '{ "type": "module" }',
    "small.yaml": "cluster: { nodes: 2 }\nworkload: { generator: { jobs: [{ size: 2 }] } }\n",
  });
  const bin = await install(project);
  const out = await succeed(project, bin, "sim", "small.yaml", "--json", "--report", "small.html");
  expect(JSON.parse(out).sandboxes.completed).toBe(24);
  expect(readFileSync(join(project, "small.html"), "utf8")).toContain("uPlot");

  writeFileSync(join(project, "main.ts"), program);
  const tsc = join(root, "node_modules/.bin/tsc");
  const options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  await succeed(project, tsc, ...options, "main.ts");
  expect(await succeed(project, process.execPath, "main.js")).toBe("first 24 Dsec function\n");
}

it("has a bin, a library and types in its tarball", () => expectToWork(unpackAndLink));

slow("installs from its tarball with npm", () => expectToWork(installWithNpm));
