import { basename } from "node:path";
import { checkPolicy, pathOf, type PolicyCheckOptions } from "./check-policy.ts";
import { describeCheck, warningsOn } from "./text.ts";

/** The `test` of vitest, which is passed in so that this package need not depend on it. */
export type TestFunction = (name: string, body: () => Promise<void>, timeoutMs: number) => unknown;

// The kit has its own limit for a call that hangs, so this is only to replace vitest's 5 s.
const timeoutMs = 3_600_000;

/** Declares one test, which fails with the violation and writes the shrunk scenario beside the module. */
export function testPolicy(
  test: TestFunction,
  module: string | URL,
  options: Omit<PolicyCheckOptions, "module"> = {},
): void {
  const path = pathOf(module);
  const out = options.out ?? path.replace(/(\.\w+)?$/, ".failure.yaml");
  const body = async (): Promise<void> => {
    const check = await checkPolicy({ ...options, module, out });
    if (check.failure !== undefined) throw new Error(describeCheck(check).join("\n"));
    for (const warning of warningsOn(check)) console.warn(warning);
  };
  test(`${basename(path)} keeps the invariants`, body, timeoutMs);
}
