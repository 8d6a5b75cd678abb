import fc from "fast-check";
import { expect, it } from "vitest";
import { searchForFailure } from "../../src/lab/kit/check-policy.ts";
import { scenarios } from "../../src/lab/kit/index.ts";
import { brokenCores } from "./cores.ts";
import { named, twinsUnless } from "./rig.ts";

const unshrunk = fc.noShrink(scenarios());

it.each(Object.entries(brokenCores))(
  "catches a core that %s",
  async (_, [invariant, wrapCore, own = []]) => {
    const { failure } = await searchForFailure(
      { set: [...named, ...own], skip: twinsUnless(invariant), scenarios: unshrunk },
      { wrapCore },
    );
    expect(failure?.violation.invariant).toBe(invariant);
  },
);
