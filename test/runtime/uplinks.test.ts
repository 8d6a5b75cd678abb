import { expect, it } from "vitest";
import { Uplinks } from "../../src/runtime/edge/uplinks.ts";
import { Link, localTransports } from "../../src/runtime/link/link.ts";
import { deferred, ignore } from "../../src/runtime/promises.ts";

it("serves a gateway whose welcome was on its way as the edge began to serve", async () => {
  const uplinks = new Uplinks({}, expect.fail);
  const welcomeOf = (gateway) => ({
    ...{ gateway, node: 0, epoch: 1, gateways: { _tag: "GatewayList", gateways: [] } },
    drain: { _tag: "DrainOrder", revision: 0 },
    policy: { _tag: "PolicyOrder", revision: 0 },
  });
  const dial = (welcome) => {
    const [own, theirs] = localTransports();
    const gateway = new Link(theirs, expect.fail);
    gateway.serve(ignore, { join: async () => welcome });
    return uplinks.join(own, null).then(() => gateway);
  };
  const first = await dial(welcomeOf(1));
  const late = deferred();
  const second = dial(late.promise);
  const handlers = { listRoots: async () => ["root"] };
  uplinks.serve({ handlers, send: ignore }, uplinks.standing);
  late.resolve(welcomeOf(2));
  for (const it of [first, await second]) expect(await it.ask("listRoots")).toEqual(["root"]);
});
