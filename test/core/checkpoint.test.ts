import { parse, stringify } from "devalue";
import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { coreOf, nodeSpec } from "./rigs/parts.ts";

const core = coreOf();
const placer = core.placer({ id: 0, seed: 1 }).checkpoint();
const edited = (fields) => stringify({ ...parse(placer), ...fields });
const errorOf = (restoring) => Effect.runSync(Effect.flip(restoring));

describe("a bad checkpoint", () => {
  it.each([
    ["is empty", "", /not a whole checkpoint/],
    ["is cut short", placer.slice(0, -20), /not a whole checkpoint/],
    ["is other JSON", '{"version":1}', /not a whole checkpoint/],
    ["holds null", stringify(null), /not a whole checkpoint/],
    ["has no state", edited({ state: undefined }), /not a whole checkpoint/],
    ["has a later format", edited({ version: 999 }), /format 999, not \d/],
    ["is another machine's", core.ledger().checkpoint(), /expected a placer, got a ledger/],
  ])("is refused when it %s", (_, text, message) => {
    const error = errorOf(core.restorePlacer(text));
    expect(error._tag).toBe("CheckpointError");
    expect(error.message).toMatch(message);
  });

  it("is refused under a policy that would misread its state", () => {
    const other = coreOf({ placement: { name: "round-robin" }, overcommit: { name: "none" } });
    const node = core.node({ id: 0, epoch: 1, spec: nodeSpec() }).checkpoint();
    expect(errorOf(other.restorePlacer(placer)).message).toMatch(/"power-of-3", not "round-robin"/);
    expect(errorOf(other.restoreNode(node)).message).toMatch(/not "none, none"/);
  });
});
