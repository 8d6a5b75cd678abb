import { setTimeout as sleep } from "node:timers/promises";
import * as Words from "../runtime/gateway/dashboard/words.ts";
import type { GatewayInfo, NodeInfo, NodeLoad } from "../sdk/api/nodes.ts";
import { Dsec } from "../sdk/client.ts";
import { define, jsonFlag, operand, refuse, repeated, toggle } from "./definition.ts";
import { doToEach } from "./each.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines, printList, say } from "./print.ts";
import { duration } from "./sandbox-input.ts";

const pollMs = 500;
const names = repeated(operand("NODE", "A name or a number, from dsec node ls."));

function ofLoad(describe: (load: NodeLoad) => string): (info: NodeInfo) => string {
  return ({ load }) => (load === null ? "-" : describe(load));
}

export const nodeList = define({ json: jsonFlag }, async ({ json }) => {
  const list = await new Dsec().nodes.list();
  if (json) return printJson(list);
  // A gateway's id is too long to list beside each node.
  const placeOf = (id: number): number => list.gateways.findIndex((it) => it.id === id) + 1;
  printList<NodeInfo>(list.nodes, false, {
    NODE: (it) => String(it.node),
    NAME: (it) => it.name,
    STATE: Words.describeState,
    SANDBOXES: ofLoad((it) => String(it.sandboxes)),
    "CORES USED/REQUESTED/ALL": ofLoad(({ used, requested, capacity }) =>
      [used, requested, capacity].map((it) => Words.formatAmount(it.cpu)).join(" / "),
    ),
    "MEMORY USED/REQUESTED/ALL": ofLoad(({ used, requested, capacity }) =>
      [used, requested, capacity].map((it) => Words.formatMemory(it.memoryMiB)).join(" / "),
    ),
    CLOUD: ofLoad((it) => (it.cloud ? "yes" : "no")),
    EPOCH: (it) => String(it.epoch),
    VERSION: (it) => it.version,
    GATEWAYS: (it) => it.gateways.map(placeOf).join(",") || "none",
  });
  printLines([""]);
  printList<GatewayInfo>(list.gateways, false, {
    GATEWAY: (it) => String(placeOf(it.id)),
    URL: (it) => it.url ?? "-",
    STATE: (it) => it.state,
    NODES: (it) => String(it.nodes),
    VERSION: (it) => it.version ?? "-",
  });
});

function labelOf({ node, name }: NodeInfo): string {
  return `node ${node} (${name})`;
}

function standingOf(info: NodeInfo): string {
  const { load } = info;
  const held =
    load === null ? "" : `, with ${Words.counted(load.sandboxes, "sandbox", "sandboxes")}`;
  return `${labelOf(info)} is ${Words.describeState(info)}${held}`;
}

async function changeEach(
  written: readonly string[],
  change: (node: string) => Promise<NodeInfo>,
): Promise<NodeInfo[]> {
  const changed = new Map<number, NodeInfo>();
  await doToEach(written, (name) => change(name).then((it) => changed.set(it.node, it)));
  return [...changed.values()].sort((a, b) => a.node - b.node);
}

/** One that is out of reach may come back with its sandboxes, so it is waited for. */
async function untilEmpty(
  dsec: Dsec,
  draining: NodeInfo[],
  timeoutMs: number,
): Promise<NodeInfo[]> {
  const untilMs = performance.now() + (timeoutMs || Infinity);
  const latest = new Map(draining.map((it) => [it.node, it]));
  const fail = (message: string, exitCode: number): void => {
    say(message);
    process.exitCode = exitCode;
  };
  let waiting = draining.filter((it) => !Words.isDrained(it));
  if (waiting.length > 0) say(`Waiting: ${waiting.map(standingOf).join("; ")}.`);
  while (waiting.length > 0 && performance.now() < untilMs) {
    await sleep(Math.min(pollMs, untilMs - performance.now()));
    const { nodes } = await dsec.nodes.list();
    waiting = waiting.flatMap((before) => {
      const now = nodes.find(({ node }) => node === before.node);
      latest.set(before.node, now ?? { ...before, state: "lost", load: null, gateways: [] });
      if (now === undefined || now.state === "lost" || now.epoch > before.epoch) {
        fail(`${labelOf(before)} was lost before it was empty`, exitCodes.platformFault);
      } else if (!now.isDraining) {
        fail(`${labelOf(before)} was undrained meanwhile`, exitCodes.failure);
      } else if (!Words.isDrained(now)) return [now];
      return [];
    });
  }
  for (const it of waiting) fail(`${labelOf(it)} is not empty after --timeout`, exitCodes.timeout);
  return [...latest.values()];
}

function printChanged(changed: readonly NodeInfo[], json: boolean): void {
  if (json) printJson(changed);
  else printLines(changed.map(standingOf));
}

const drainInputs = {
  names,
  wait: toggle("--wait", "Until its last sandbox has ended."),
  timeoutMs: duration("--timeout", "Then stop waiting, and exit 124. It goes on draining."),
  json: jsonFlag,
};

export const nodeDrain = define(drainInputs, async ({ names, wait, timeoutMs, json }) => {
  if (timeoutMs !== undefined && !wait) refuse("--timeout needs --wait");
  const dsec = new Dsec();
  const draining = await changeEach(names, (it) => dsec.nodes.drain(it));
  printChanged(wait ? await untilEmpty(dsec, draining, timeoutMs ?? 0) : draining, json);
});

export const nodeUndrain = define({ names, json: jsonFlag }, async ({ names, json }) => {
  const { nodes } = new Dsec();
  printChanged(await changeEach(names, (it) => nodes.undrain(it)), json);
});

export const nodeRemove = define({ names }, async ({ names }) => {
  const { nodes } = new Dsec();
  printLines(await doToEach(names, (it) => nodes.remove(it)));
});
