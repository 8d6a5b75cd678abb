import fc from "fast-check";
import { expect, it } from "vitest";
import { searchForFailure } from "../../src/lab/kit/check-policy.ts";
import { scenarios } from "../../src/lab/kit/index.ts";
import { brokenCores } from "./cores.ts";

const unshrunk = fc.noShrink(scenarios());

it.each(Object.entries(brokenCores))(
  "catches a core that %s",
  async (_, [invariant, wrapCore, set]) => {
    const { failure } = await searchForFailure({ set, scenarios: unshrunk }, { wrapCore });
    expect(failure?.violation.invariant).toBe(invariant);
  },
);
