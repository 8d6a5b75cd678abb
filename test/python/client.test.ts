/** Starts what the Python client's tests need, and runs them: clients/python/tests. */
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { findInEnvironment } from "../../scripts/python.js";
import { makeCertificates } from "../cluster/certificates.ts";
import { apiKey } from "../cluster/member.ts";
import { postgresProgram } from "../cluster/postgres.ts";
import { TestCluster } from "../cluster/rig.ts";
import { bootableDisk } from "../full-vm/disk.ts";
import { plant } from "../live/host.ts";
import { describeLive } from "../live/machine.ts";
import { drivers, importBusybox, useRig } from "../live/rig.ts";

const client = "clients/python";
const python = findInEnvironment("client");

/** Gives what it has printed, and fails with that if it fails. */
function runModule(args, variables = {}) {
  const env = { ...process.env, ...variables };
  return new Promise((resolve, reject) => {
    execFile(python, ["-m", ...args], { cwd: client, env, timeout: 280_000 }, (error, out, err) =>
      error ? reject(new Error(`${args[0]} failed:\n${out}${err}`)) : resolve(out),
    );
  });
}

/** Its tests skip themselves without a rig, which must not pass unseen here. */
async function pytest(path, env) {
  const output = await runModule(["pytest", "-q", "-rs", `tests/${path}`], env);
  expect(output).toMatch(/^\d+ passed in /m);
}

/** Lets the tests kill and start a process of ours, or lose a sandbox: POST /ACTION/ARGUMENT. */
async function serveActions(actions) {
  const server = createServer(async ({ url }, response) => {
    const [, action, argument] = url.split("/");
    await actions[action](argument).catch((error) => response.writeHead(500, error.name));
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

const variablesOf = (daemon) => ({ DSEC_TEST_URL: daemon.url, DSEC_TEST_KEY: daemon.apiKey });

function withPython(name, body) {
  if (python !== undefined) return describe(name, body);
  const lack = "needs build/python/client: node scripts/set-up.js --tests --only=programs";
  if (!process.env.CI) return describe.skip(`${name} (${lack})`, () => it("runs", () => {}));
  return it(name, () => expect.fail(`CI may not skip this suite, which ${lack}`));
}

withPython("the Python client", () => {
  const sources = [
    ".",
    "../../bench",
    "../../examples",
    "../../test",
    "--config",
    "pyproject.toml",
  ];
  it.concurrent("passes ruff's lint", () => runModule(["ruff", "check", ...sources]));
  it.concurrent("is formatted", () => runModule(["ruff", "format", "--diff", ...sources]));
  it.concurrent("passes mypy --strict", () => runModule(["mypy"]));
  it.concurrent("builds as a wheel, and passes the tests that need no gateway", () =>
    pytest("alone"),
  );

  describeLive("against dsec up", ["crun", "nft", "git"], () => {
    const rig = useRig(drivers.crun);
    beforeAll(() => importBusybox(rig.dsec, "tiny"));

    it("passes the tests of the API, of faults, of its manual and of mini-swe-agent", async () => {
      const DSEC_TEST_RIG = await serveActions({
        kill: () => rig.daemon.kill(),
        start: () => rig.daemon.start(),
        async lose(id) {
          const box = rig.dsec.sandbox(id);
          const { agent } = await plant(Object.assign(box, { info: await box.inspect() }));
          process.kill(agent, "SIGKILL");
        },
      });
      await pytest("daemon", { ...variablesOf(rig.daemon), DSEC_TEST_RIG });
    });
  });

  describeLive("against two gateways", ["crun", "openssl", postgresProgram], () => {
    const cluster = new TestCluster({ gateways: 1, edges: 0 });
    beforeAll(() => cluster.start());
    afterAll(() => cluster.stop());

    it("fails over, from one with TLS to one without", async () => {
      const folder = mkdtempSync(join(tmpdir(), "dsec-tls-"));
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const tls = makeCertificates(folder, ["IP:127.0.0.1"]);
      const secure = await cluster.addGateway({
        flags: ["--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca],
      });
      // Or the cluster would start it again, only to stop it.
      onTestFinished(async () => {
        await cluster.gateways.pop().kill();
        rmSync(secure.folder, { recursive: true });
      });
      await cluster.addEdge({ flags: ["--join", cluster.gateways[0].url, "--tls-ca", tls.ca] });
      await pytest("cluster", {
        DSEC_TEST_URL: `${secure.url},${cluster.gateways[0].url}`,
        DSEC_TEST_KEY: apiKey,
        DSEC_TEST_CA_FILE: tls.ca,
        DSEC_TEST_RIG: await serveActions({ kill: () => secure.kill() }),
      });
    });
  });

  for (const driver of [drivers.qemu, drivers.vm]) {
    const name = `on the backend ${driver.backend}`;
    if (!process.env.DSEC_SLOW) it.skip(`${name} (set DSEC_SLOW=1)`, () => {});
    else {
      describeLive(name, driver.programs, () => {
        const rig = useRig(driver);
        it("passes that backend's tests", () =>
          pytest(`backends/test_${driver.backend}.py`, {
            ...variablesOf(rig.daemon),
            ...(driver.backend === "vm" && { DSEC_TEST_DISK: bootableDisk() }),
          }));
      });
    }
  }
});
