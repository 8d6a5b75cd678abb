import { expect, it } from "vitest";
import { rulesOf } from "../../src/runtime/gateway/e2b/network.ts";

const hosts = (count) => Array.from({ length: count }, (_, at) => `host-${at}.example`);

it("refuses hosts that would make more or longer rules than a sandbox can have", () => {
  const internet = { allow: ["*", "0.0.0.0/0"] };
  expect(rulesOf({ allowOut: hosts(127) }, internet).allow).toHaveLength(256);
  expect(() => rulesOf({ allowOut: hosts(128) }, internet)).toThrow(/allowOut: .* most 127 hosts/);
  expect(() => rulesOf({ allowOut: hosts(129) }, undefined)).toThrow(/at most 128 hosts/);
  expect(() => rulesOf({ allowOut: ["a".repeat(250)] }, undefined)).toThrow(/249 characters/);
});
