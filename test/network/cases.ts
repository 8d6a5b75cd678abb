/** What holds on every driver, through a real daemon. */
import { expect, it } from "vitest";
import { gatewayUrlInside } from "../../src/runtime/network/addresses.ts";
import { collect } from "../live/rig.ts";
import { reach } from "./rig.ts";
import { at } from "./world.ts";

export async function denialsOf(box) {
  const events = (await collect(box.trajectory())).filter((it) => it.event?.endsWith("-denied"));
  return events.map((it) => it.domain ?? `${it.address}:${it.port}`).sort();
}

export function stagesCase(rig) {
  it("opens what each stage names and nothing else, and notes what was denied", async () => {
    const box = await rig.create({ services: { pypi: true, npm: false } });
    const names = ["pypi.example.org:443", "npm.example.org:443"];
    const numbers = [at.web, at.host, at.linkLocal].map((it) => `${it}:80`);
    const gateway = new URL(gatewayUrlInside).host;
    expect(await reach(box, ...names, ...numbers, gateway)).toEqual([
      ...["open", "unresolved"],
      ...["refused", "refused", "refused", "refused"],
    ]);
    expect(await denialsOf(box)).toEqual([...numbers, gateway, "npm.example.org"].sort());

    await box.setNetwork({ services: { npm: true, gateway: true }, allow: numbers });
    expect(await reach(box, ...names, `${at.pypi}:443`, ...numbers)).toEqual([
      ...["unresolved", "open", "refused"],
      ...["open", "open", "open"],
    ]);
    const health = await box.run(["wget", "-qO-", `${gatewayUrlInside}/healthz`]);
    expect([health.stderr, health.exitCode]).toEqual(["", 0]);
  });
}
