/**
 * Freezes what a real gateway and edge store, with the answers that they give from it. As root:
 *
 *     npx jiti test/compatibility/freeze.ts test/compatibility/fixtures/NAME
 */
import { Sandbox, Template } from "e2b";
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { Dsec } from "../../src/sdk/index.ts";
import { apiKey, Member } from "../cluster/member.ts";
import { postgresProgram, startPostgres } from "../cluster/postgres.ts";
import { pointAt } from "../e2b/rig.ts";
import { makeBusyboxRoot } from "../live/busybox.ts";
import { ask, type Question, startOn } from "./sample.ts";

const out = process.argv[2]!;
const run = (program: string, ...args: string[]): Buffer => execFileSync(program, args);
const dsecCli = (...args: string[]): Buffer => run(process.execPath, "dist/cli/main.js", ...args);

if (fs.existsSync(out)) throw new Error(`${out} exists, and a frozen sample never changes`);
// In namespaces of its own, so that the sample names nothing of this machine.
if (process.env.DSEC_FREEZING === undefined) {
  const again = ["--net", "--mount", "--uts", "env", "DSEC_FREEZING=1", "npx", "jiti"];
  process.exit(
    spawnSync("unshare", [...again, ...process.argv.slice(1)], { stdio: "inherit" }).status ?? 1,
  );
}
run("sh", "-ec", "hostname example; ip link set lo up; mount -t tmpfs sample /srv");

const questions: Question[] = [];
const get = (...paths: string[]): number =>
  questions.push(...paths.map((path) => ({ method: "GET", path })));
const json = (method: string, path: string, body: object): Question => ({ method, path, body });
const sizes = { image: "busybox", memoryMiB: 64, diskMiB: 32 };
const task = { ...sizes, job: "done" };

async function fillTenants(dsec: Dsec): Promise<void> {
  await dsec.projects.set("lab", { sandboxes: 5 });
  const { secret } = await dsec.keys.create("lab", { name: "ana", permissions: ["read"] });
  await dsec.keys.revoke((await dsec.keys.create("lab")).id);
  await dsec.joinTokens.create("rack-1");
  const placement = "{ name: 'mine', sampleSize: 2, score: () => 0 }";
  fs.writeFileSync("/srv/mine.js", `export const placement = ${placement};\n`);
  dsecCli("policy", "apply", "--set", "policy.module=/srv/mine.js");
  questions.push({ method: "GET", path: "/v1/keys/self", key: secret });
  get("/v1/keys", "/v1/projects", "/v1/join-tokens", "/v1/audit?project=lab");
  get("/v1/policy/changes", "/v1/policy/versions/1", "/v1/policy/versions/2");
}

/** Requests with keys are asked again of the sample, which holds their fingerprints. */
async function fillSandboxes(dsec: Dsec, url: string): Promise<void> {
  const send = async (question: Question): Promise<void> => {
    questions.push(question);
    await ask(url, question);
  };
  const more = { key: "first", layers: ["task"], labels: { a: "b" }, env: { A: "1" } };
  await send(json("POST", "/v1/sandboxes", { ...task, ...more, secrets: { TOKEN: "t" } }));
  const box = dsec.sandbox((await dsec.list())[0]!.id);
  const at = `/v1/sandboxes/${box.id}`;
  const cut = { key: "cut", command: "printf 0123456789; exit 3", maxOutputBytes: 4 };
  await send(json("POST", `${at}/commands?waitMs=20000`, cut));
  await box.files.write("/work/é.txt", "written\n");
  await box.run("cat; cat /task/answer >&2", { stdin: "typed\n" });
  await box.run("sleep 9", { timeoutMs: 50 });
  await box.pause();
  await box.resume();
  await box.setTtl(3_600_000);
  await box.snapshot("step:1");
  const check = { key: "checked", workspace: ["/work"], command: "cat /work/*" };
  await send(json("POST", `${at}/verifications`, check));
  await box.remove();
  await send(json("PUT", "/v1/jobs/done/rollouts/r1", { ...sizes, command: "echo rolled" }));
  await dsec.job("done").rollout("r1").wait();
  await dsec.nodes.drain(0);
  const refused = json("POST", "/v1/sandboxes", { ...task, key: "refused", queueMs: 100 });
  await ask(url, refused).catch(() => undefined);
  await dsec.nodes.undrain(0);
  get(at, `${at}/commands`, `${at}/commands/cut`, `${at}/trajectory`, "/v1/explanations/refused");
  get("/v1/sandboxes?job=done&ended=true", "/v1/history?job=done", "/v1/jobs/done/rollouts/r1");
}

async function fillE2b(url: string): Promise<void> {
  pointAt(url, apiKey);
  const recipe = Template({ fileContextPath: "/srv/task" }).fromImage("busybox");
  const steps = recipe.setEnvs({ B: "2" }).copy("answer", "/answer").runCmd("echo built");
  const build = await Template.build(steps, "built", { cpuCount: 1, memoryMB: 128 });
  await (await Sandbox.create("built")).kill();
  get(`/templates/${build.templateId}/builds/${build.buildId}/status`, "/templates/aliases/built");
}

async function leaveRunning(dsec: Dsec): Promise<void> {
  (await dsec.job("live").lease({ leaseMs: 600_000 })).release();
  const box = await dsec.create({ ...task, job: "live", network: { services: { gateway: true } } });
  await box.start("sleep 600", { key: "running" });
  await box.pause();
  get(`/v1/sandboxes/${box.id}/trajectory`);
}

/** Leaves out what is large, and what means nothing without its processes. */
function copySample(): void {
  const parts = ["gateway", "layers", "edge/journal.db", "edge/membership.json", "edge/policies"];
  for (const part of parts) {
    const from = join(part.startsWith("edge") ? "/srv/edge" : "/srv/gateway", part);
    const filter = (it: string): boolean => it.endsWith(".db") || fs.lstatSync(it).size < 100_000;
    fs.cpSync(from, join("/srv/sample", part), { recursive: true, filter });
  }
}

const gateway = await new Member("gateway", { folder: "/srv/gateway" }).start();
const set = ["node.drivers=[oci]", "node.memory=2GiB", "node.cpu=2", "node.disk=8GiB"];
const edge = new Member("edge", { folder: "/srv/edge", flags: ["--join", gateway.url], set });
const dsec = new Dsec({ url: gateway.url, apiKey });
Object.assign(process.env, { DSEC_URL: gateway.url, DSEC_API_KEY: apiKey });
try {
  await edge.start();
  await dsec.images.import("busybox", makeBusyboxRoot("/srv/busybox"));
  fs.mkdirSync("/srv/task");
  fs.writeFileSync("/srv/task/answer", "42\n");
  await dsec.images.import("task", "/srv/task", { at: "/task", env: { C: "3" } });
  get("/v1/images");
  questions.push(json("POST", "/v1/images/task/check", {}));
  await fillSandboxes(dsec, gateway.url);
  await fillE2b(gateway.url);
  await leaveRunning(dsec);
  await fillTenants(dsec);
  // Until all has been shipped.
  await sleep(7000);
  await edge.kill("SIGTERM");
  await gateway.kill("SIGTERM");
  copySample();
} finally {
  for (const member of [gateway, edge]) if (!member.isRunning) await member.start();
  await dsec.removeMany({ all: true });
  dsec.close();
  for (const member of [edge, gateway]) await member.kill("SIGTERM");
}

// Once its node is gone, the archive answers for a sandbox.
const alone = await startOn("/srv/sample");
await new Dsec({ url: alone.url, apiKey }).nodes.remove(0).finally(() => alone.kill("SIGTERM"));

fs.cpSync("/srv/sample", "/srv/asked", { recursive: true });
const asked = await startOn("/srv/asked");
const answers = [];
try {
  for (const question of questions)
    answers.push({ question, answer: await ask(asked.url, question) });
} finally {
  await asked.kill("SIGTERM");
}

fs.mkdirSync(out, { recursive: true });
run(
  "tar",
  "-czf",
  join(out, "data.tar.gz"),
  "--sort=name",
  "--exclude=node_modules",
  "-C",
  "/srv/sample",
  ".",
);
fs.writeFileSync(
  join(out, "answers.jsonl"),
  answers.map((it) => `${JSON.stringify(it)}\n`).join(""),
);

const postgres = await startPostgres();
try {
  dsecCli("store", "copy", "--data", "/srv/sample", "--db", postgres.url);
  const flags = ["--inserts", "--no-owner", "-U", "dsec", "-h", postgres.folder, "postgres"];
  const dump = run(join(postgresProgram, "../pg_dump"), ...flags).toString();
  // Its comments, and what only psql understands.
  fs.writeFileSync(join(out, "postgres.sql.gz"), gzipSync(dump.replace(/^(--|\\).*\n/gm, "")));
} finally {
  await postgres.stop();
}
