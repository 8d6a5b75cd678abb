/** What every backend must do, through the SDK and a real daemon. */
import { describe, it } from "vitest";
import { isSlow } from "../../tiers.ts";
import { describeLive } from "../machine.ts";
import { drivers, useRig } from "../rig.ts";
import { commandTests } from "./commands.ts";
import { eventTests } from "./events.ts";
import { fileTests } from "./files.ts";
import { guardTests } from "./guards.ts";
import { lifecycleTests } from "./lifecycle.ts";
import { outputTests } from "./output.ts";
import { protectionTests } from "./protection.ts";
import { restartTests } from "./restart.ts";
import { shellTests } from "./shells.ts";

/** The agent's work, which is the same as on crun. A VM's output has a channel of its own. */
const asOnCrun = {
  runc: ["shells", "output", "files and ports"],
  docker: ["shells", "output"],
  fncall: ["shells", "output"],
  qemu: ["shells"],
};

export function conformance(name) {
  describeLive(name, drivers[name].programs, () => {
    const rig = useRig(drivers[name]);
    describe("commands", () => commandTests(rig));
    const agentTests = { shells: shellTests, output: outputTests, "files and ports": fileTests };
    for (const [group, tests] of Object.entries(agentTests)) {
      const isSkipped = !isSlow && asOnCrun[name]?.includes(group);
      if (isSkipped) it.skip(`${group} (need DSEC_SLOW=1)`, () => {});
      else describe(group, () => tests(rig, name));
    }
    describe("guards", () => guardTests(rig));
    describe("protection", () => protectionTests(rig));
    describe("events", () => eventTests(rig));
    describe("lifecycle", () => lifecycleTests(rig, name));
    describe("restart", () => restartTests(rig, name));
  });
}
