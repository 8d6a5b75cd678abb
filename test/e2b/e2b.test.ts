/** E2B's stock SDKs against a real daemon: the first that can be pointed at one, and the newest. */
import * as newest from "e2b";
import * as oldest from "e2b-old";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, describe, expect, it } from "vitest";
import { findInEnvironment } from "../../scripts/python.js";
import { bin } from "../cli/bin.ts";
import { describeLive } from "../live/machine.ts";
import { drivers, useRig } from "../live/rig.ts";
import { buildCases } from "./build-cases.ts";
import { featureCases } from "./feature-cases.ts";
import { guardCases } from "./guard-cases.ts";
import { pointAt, variablesFor } from "./rig.ts";
import { sdkCases } from "./sdk-cases.ts";

const run = promisify(execFile);

describeLive("the E2B API", drivers.crun.programs, () => {
  const rig = useRig(drivers.crun, "policy.queueTimeout=1s", "e2b.buildDisk=256MiB");
  beforeAll(() => pointAt(rig.daemon.url, rig.daemon.apiKey));

  it("has its three variables from dsec e2b", async () => {
    const script = `eval "$("$0" e2b)"; env | grep ^E2B_ | sort`;
    const { DSEC_URL, DSEC_API_KEY, PATH } = rig.daemon.env;
    const { stdout } = await run("sh", ["-c", script, bin], {
      env: { DSEC_URL, DSEC_API_KEY, PATH },
    });
    const variables = variablesFor(DSEC_URL, DSEC_API_KEY);
    const names = ["E2B_API_KEY", "E2B_API_URL", "E2B_SANDBOX_URL"];
    expect(stdout).toBe(names.map((name) => `${name}=${variables[name]}\n`).join(""));
  });

  describe("with the oldest JavaScript SDK", () => sdkCases(rig, oldest));
  describe("with the newest JavaScript SDK", () => sdkCases(rig, newest));
  describe("beyond the oldest SDK", () => featureCases(rig));
  describe("builds", () => buildCases(rig));
  describe("guards", () => guardCases(rig));

  for (const environment of ["e2b-old", "e2b-new"]) {
    const name = `works with the Python SDK of ${environment}`;
    const python = findInEnvironment(environment);
    if (python === undefined && !process.env.CI) {
      it.skip(`${name} (needs build/python, which npm test installs)`, () => {});
      continue;
    }
    it(name, async () => {
      const args = ["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "test/e2b/test_sdk.py"];
      const { code = 0, stdout } = await run(python, args).catch((error) => error);
      expect(code, stdout).toBe(0);
    });
  }
});
