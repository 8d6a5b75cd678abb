/** What the tests of real sandboxes need from the machine, and the image that they share. */
import { describe, it } from "vitest";
import { findOnPath } from "../../scripts/find-chromium.js";

function lackOf(programs) {
  if (process.platform !== "linux" || process.getuid() !== 0) return "needs root on Linux";
  const missing = programs.filter((name) => !findOnPath(name));
  return missing.length === 0 ? null : `needs ${missing.join(", ")}`;
}

/** A suite that needs root and these programs. Without them it is a named skip, but fails in CI. */
export function describeLive(name, programs, body) {
  const lack = lackOf(["busybox", "bash-static", ...programs]);
  if (lack === null) return describe(name, body);
  if (!process.env.CI) return describe.skip(`${name} (${lack})`, () => it("runs", () => {}));
  return it(name, () => {
    throw new Error(`CI may not skip this suite, which ${lack}`);
  });
}

export { makeBusyboxRoot } from "./busybox.ts";
