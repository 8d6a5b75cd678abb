/** A sandbox's life, through E2B's control plane. */
import * as Schema from "effect/Schema";
import { limits } from "../../../sdk/api/limits.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { parseId } from "../../link/ids.ts";
import { checkRules } from "../../network/rules.ts";
import { fieldProblem, hasCode, messageOf, problem } from "../../problem.ts";
import { nodeForRules } from "../neighbours.ts";
import { connectionTo, create, defaultTimeoutSeconds, Seconds, ttlOf } from "./creating.ts";
import { detailOf, hasLabel, stateOf, templateOf } from "./descriptions.ts";
import { NetworkOptions, rulesOf } from "./network.ts";
import { pageOf, rankOf } from "./paging.ts";
import { type Answer, type Call, route, sandboxOf } from "./routes.ts";
import { countOf, queryOf, readOptions, timeOf, unescaped, unimplemented } from "./wire.ts";

const Flag = Schema.optional(Schema.Boolean);
const Connect = Schema.Struct({ timeout: Schema.optional(Seconds), memory: Flag });
const Pause = Connect.pick("memory");
const SetTimeout = Schema.Struct({ timeout: Seconds });
const filters = ["metadata", "state", "template", "startedAfter"] as const;

async function listAll({ services, caller }: Call, metadata: string): Promise<SandboxInfo[]> {
  const labels = [...new URLSearchParams(metadata)].map(([name, value]) => ({
    name: unescaped("metadata", name),
    value: unescaped("metadata", value),
  }));
  const selector = { labels, job: null, rollout: caller.rollout?.id };
  const wanted = { project: caller.project, selector, includesEnded: false };
  const all: SandboxInfo[] = [];
  for (const limit = limits.sandboxesPerPage; ;) {
    const after = all.length === 0 ? null : parseId(all.at(-1)!.id);
    const page = await services.edges.list({ ...wanted, after, limit });
    all.push(...page);
    if (page.length < limit) return all;
  }
}

async function list(call: Call): Promise<Answer> {
  const query = queryOf(call.request, [...filters, "limit", "nextToken", "order"]);
  const { metadata = "", state = "running,paused", template, startedAfter } = query;
  const states = state.split(",");
  if (states.some((it) => it !== "running" && it !== "paused")) {
    throw fieldProblem("state", "expected running, paused or both");
  }
  const sinceMs = startedAfter === undefined ? 0 : Date.parse(startedAfter);
  if (Number.isNaN(sinceMs)) throw fieldProblem("startedAfter", "expected a time");
  const matching = (await listAll(call, metadata))
    .filter((it) => it.outcome === null && it.state !== "starting" && !hasLabel(it, "build"))
    .filter((it) => states.includes(stateOf(it)) && it.createdAtMs >= sinceMs)
    .filter((it) => template === undefined || [templateOf(it), it.image].includes(template));
  const page = pageOf(matching, (it) => rankOf(it.createdAtMs, it.id), query, call.response);
  return [200, page.map(detailOf)];
}

async function connect(call: Call): Promise<Answer> {
  const { timeout = defaultTimeoutSeconds, memory } = await readOptions(call.request, Connect);
  if (memory === false) throw unimplemented("memory", "a resume that drops the memory");
  const [reach, info] = await sandboxOf(call);
  const isPaused = stateOf(info) === "paused";
  // A native sandbox keeps the TTL that its owner chose.
  const onlyLonger = !isPaused || !hasLabel(info, "template");
  await reach.ask("setTtl", { request: { ttlMs: ttlOf(timeout), onlyLonger } });
  if (isPaused) await reach.ask("resume", {});
  return [isPaused ? 201 : 200, connectionTo(call, info)];
}

async function pause(call: Call): Promise<Answer> {
  const { memory } = await readOptions(call.request, Pause);
  if (memory === false) throw unimplemented("memory", "a pause that drops the memory");
  const [reach, info] = await sandboxOf(call);
  if (stateOf(info) === "paused") throw problem("conflict", `${info.id} is already paused`);
  await reach.ask("pause", {}).catch((error: unknown) => {
    // To E2B's clients, a conflict means that it is paused.
    throw hasCode(error, "conflict") ? problem("unavailable", messageOf(error)) : error;
  });
  return [204];
}

async function setTimeout(call: Call): Promise<Answer> {
  const { timeout } = await readOptions(call.request, SetTimeout);
  const [reach] = await sandboxOf(call);
  await reach.ask("setTtl", { request: { ttlMs: ttlOf(timeout) } });
  return [204];
}

async function setNetwork(call: Call): Promise<Answer> {
  const { edges, network, e2b } = call.services;
  const options = await readOptions(call.request, NetworkOptions);
  const rules = rulesOf(options, e2b.settings.internet);
  const [reach, info] = await sandboxOf(call);
  if (stateOf(info) === "paused") throw problem("conflict", `${info.id} is paused`);
  if (rules === undefined && info.network === null) return [204];
  checkRules(rules ?? {}, network);
  nodeForRules(edges, rules, info.node);
  await reach.ask("setNetwork", { rules: rules ?? {} });
  return [204];
}

/** No history is kept, so this is the latest sample, if the range takes in the present. */
async function measure(call: Call): Promise<Answer> {
  const { start, end } = queryOf(call.request, ["start", "end"]);
  const [reach, { usage, state, cpu, memoryMiB }] = await sandboxOf(call);
  const timestampUnix = Math.floor(Date.now() / 1000);
  const isInRange =
    countOf("start", start, 0) <= timestampUnix && timestampUnix <= countOf("end", end, Infinity);
  if (usage === null || state !== "running" || !isInRange) return [200, []];
  const { diskUsedBytes, diskBytes } = await reach.ask("viewAsUser", { user: "0" });
  const sample = {
    ...{ timestamp: timeOf(timestampUnix * 1000), timestampUnix },
    ...{ cpuCount: Math.ceil(cpu), cpuUsedPct: (100 * usage.cpu) / cpu },
    ...{ memUsed: Math.round(usage.memoryMiB * 2 ** 20), memTotal: memoryMiB * 2 ** 20 },
    ...{ memCache: 0, diskUsed: diskUsedBytes, diskTotal: diskBytes },
  };
  return [200, [sample]];
}

export const sandboxRoutes = [
  route("create", "POST (/v2)?/sandboxes", "run", create),
  route("list", "GET /v2/sandboxes", "read", list),
  route("inspect", "GET /sandboxes/*", "read", async (call) => {
    const [, info] = await sandboxOf(call);
    return [200, detailOf(info)];
  }),
  route("kill", "DELETE /sandboxes/*", "run", async (call) => {
    const [reach] = await sandboxOf(call);
    await reach.ask("remove", {});
    return [204];
  }),
  route("connect", "POST (/v2)?/sandboxes/*/connect", "run", connect),
  route("pause", "POST /sandboxes/*/pause", "run", pause),
  route("setTimeout", "POST /sandboxes/*/timeout", "run", setTimeout),
  route("setNetwork", "PUT /sandboxes/*/network", "run", setNetwork),
  route("measure", "GET /sandboxes/*/metrics", "run", measure),
];
