/** What every backend must do, through the SDK and a real daemon. */
import { describe, it } from "vitest";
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

export function conformance(name) {
  describeLive(name, drivers[name].programs, () => {
    const rig = useRig(drivers[name]);
    describe("commands", () => commandTests(rig));
    // These are the agent's work, which is the same as on crun.
    if (name === "runc" && !process.env.DSEC_SLOW) {
      it.skip("shells, output, files and ports (need DSEC_SLOW=1)", () => {});
    } else {
      describe("shells", () => shellTests(rig));
      describe("output", () => outputTests(rig));
      describe("files and ports", () => fileTests(rig));
    }
    describe("guards", () => guardTests(rig));
    describe("protection", () => protectionTests(rig));
    describe("events", () => eventTests(rig));
    describe("lifecycle", () => lifecycleTests(rig));
    describe("restart", () => restartTests(rig));
  });
}
