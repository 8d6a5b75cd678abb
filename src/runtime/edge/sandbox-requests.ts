/** Finding, listing and removing sandboxes, live or ended. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { formatId } from "../link/ids.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls, Selector } from "../link/messages.ts";
import type { Listed } from "../link/past.ts";
import { problem } from "../problem.ts";
import { nowMs, within } from "../time.ts";
import { find, infoOfFound, liveOf } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import { infoOf, matches, pastOf, type SandboxRecord } from "./record.ts";
import type { Sandbox } from "./sandbox.ts";

type Calls = "awaitReady" | "inspect" | "setTtl" | "remove" | "list" | "removeMany" | "findSerials";

const removalWaitMs = 60_000;

export function sandboxRequests(node: LiveNode): Pick<Handlers<typeof edgeCalls>, Calls> {
  const select = (project: string, selector: Selector): Sandbox[] =>
    [...node.sandboxes.values()]
      .filter(({ record }) => record.spec.project === project && matches(record, selector))
      .filter(({ isRemoved }) => !isRemoved)
      .sort((a, b) => a.record.id.serial - b.record.id.serial);
  const remove = async (sandbox: Sandbox, action: "stop" | "expire" = "stop"): Promise<void> => {
    node.send({ _tag: "Ask", serial: sandbox.record.id.serial, action });
    await sandbox.gone;
  };
  return {
    async awaitReady(target) {
      const found = await find(node, target);
      if (found.record.readyAtMs === null) await found.live?.ready;
      if (found.live?.refusal) throw found.live.refusal;
      return infoOfFound(found);
    },
    inspect: async (target) => infoOfFound(await find(node, target)),
    async setTtl({ request, ...target }) {
      const sandbox = await liveOf(await find(node, target));
      const { record, trajectory } = sandbox;
      const { ttlMs, onlyLonger = false } = request;
      // It takes requests a moment before the core has heard that it has started.
      await nextTurn();
      node.send({ _tag: "SetTtl", serial: record.id.serial, leftMs: ttlMs || null, onlyLonger });
      const { info } = sandbox;
      await Promise.all([
        node.journal.save(record),
        trajectory.noteOften({ type: "ttl", request }),
      ]);
      return info;
    },
    async remove(target) {
      const found = await find(node, target);
      if (found.live !== null) await within(removalWaitMs, remove(found.live));
      const info = infoOfFound(found);
      if (info.state !== "ended") throw problem("unavailable", `${info.id} is still being removed`);
      return info;
    },
    async findSerials({ serials }) {
      const known = new Set(await node.journal.findSerials(serials));
      return serials.filter((it) => known.has(it) || node.sandboxes.has(it));
    },
    async removeMany({ project, selector, action, ageMs = -Infinity }) {
      const untilMs = Math.ceil(nowMs() - ageMs);
      const chosen = select(project, selector).filter((it) => it.record.createdAtMs <= untilMs);
      const all = Promise.all(chosen.map((it) => remove(it, action)));
      const countLeft = (): number => chosen.filter((it) => !it.isRemoved).length;
      // Thousands may take minutes, so only a standstill is a failure.
      for (
        let left = countLeft();
        (await within(removalWaitMs, all)) === undefined;
        left = countLeft()
      ) {
        if (countLeft() === left) throw problem("unavailable", `${left} are still being removed`);
      }
      return chosen.map(({ record }) => formatId(record.id));
    },
    async list({ project, selector, includesEnded, epoch, pastSinceMs, afterSerial, limit }) {
      const page = new Map<number, Listed>();
      const isListed = ({ id, setup, createdAtMs }: SandboxRecord): boolean =>
        id.serial > afterSerial &&
        id.epoch === (epoch ?? id.epoch) &&
        (setup.origin?.requestedAtMs ?? createdAtMs) >= (pastSinceMs ?? 0);
      const add = (record: SandboxRecord, info: SandboxInfo): unknown =>
        page.set(
          record.id.serial,
          pastSinceMs === undefined ? info : { ...info, past: pastOf(record) },
        );
      const live = select(project, selector).filter(({ record }) => isListed(record));
      for await (const record of includesEnded
        ? node.journal.ended(project, selector, afterSerial)
        : []) {
        if (isListed(record) && matches(record, selector)) add(record, infoOf(record, "ended"));
        if (page.size === limit) break;
      }
      for (const { record, info } of live.slice(0, limit)) add(record, info);
      return [...page]
        .sort(([a], [b]) => a - b)
        .slice(0, limit)
        .map(([, info]) => info);
    },
  };
}
