/** Snapshots and forks, which hold a sandbox's files and not its processes. */
import * as Schema from "effect/Schema";
import { randomUUID } from "node:crypto";
import { ImageName, integer } from "../../../sdk/api/fields.ts";
import { likeParent } from "../../../sdk/fork.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { problem } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { demand } from "../http/exchange.ts";
import { connectionTo, defaultTimeoutSeconds, Seconds, ttlOf } from "./creating.ts";
import { hasLabel, ownLabels, stateOf } from "./descriptions.ts";
import type { Heritage } from "./heritages.ts";
import { pageOf, rankOf } from "./paging.ts";
import { type Answer, type Call, projectOf, route, sandboxOf } from "./routes.ts";
import { queueMs, startBeforeTtl, startSandboxes } from "./starting.ts";
import { imageNameOf, splitName, type TemplateFacts } from "./templates.ts";
import { queryOf, readOptions, unimplemented } from "./wire.ts";

const { optional, Struct } = Schema;
const NewSnapshot = Struct({ name: optional(ImageName), memory: optional(Schema.Boolean) });
const Fork = Struct({ count: optional(integer(1, 100)), timeout: optional(Seconds) });
/** For when this gateway dies before it has removed a fork's image. */
const forkImageTtlMs = 3_600_000;

const described = (name: string): object => ({ snapshotID: name, names: [name] });

async function heritageOf(call: Call, info: SandboxInfo): Promise<Heritage | undefined> {
  const [project, { e2b, catalogue }] = [projectOf(call), call.services];
  if (hasLabel(info, "heritage"))
    return e2b.heritages.find(project, info.labels[ownLabels.heritage]!);
  if (hasLabel(info, "template")) return undefined;
  // A native create has noted nothing.
  return (await catalogue.findDefinition(project, info.image))?.definition.template;
}

async function take(
  call: Call,
  info: SandboxInfo,
  name: string,
  ttlMs = 0,
): Promise<TemplateFacts> {
  const { snapshots } = call.services;
  const { id, cpu, memoryMiB, diskMiB } = info;
  // Taking one would resume it.
  if (stateOf(info) === "paused") throw problem("conflict", `${id} is paused; connect to it first`);
  const parent = await heritageOf(call, info);
  const template = { ...parent, buildId: randomUUID(), sandbox: id, cpu, memoryMiB, diskMiB };
  const more = { template, ...(hasLabel(info, "startsAtHome") && { cwd: null }) };
  await snapshots.take(call.caller, id, { name, ttlMs }, call.isWanted, more);
  return template;
}

async function snapshot(call: Call): Promise<Answer> {
  const given = await readOptions(call.request, NewSnapshot);
  if (given.memory) throw unimplemented("memory", "a snapshot of the memory");
  const { name, tag } = splitName(given.name ?? `snapshot-${randomUUID()}`);
  const [, info] = await sandboxOf(call);
  await take(call, info, imageNameOf(name, tag));
  return [201, described(imageNameOf(name, tag))];
}

async function list(call: Call): Promise<Answer> {
  const query = queryOf(call.request, ["sandboxID", "name", "limit", "nextToken"]);
  const { catalogue, e2b } = call.services;
  const { name, tag } = splitName(query.name ?? "");
  const all = await (name === ""
    ? catalogue.listDefinitions(projectOf(call))
    : e2b.templates.tagged(projectOf(call), name));
  const snapshots = all
    .filter((it) => tag === undefined || it.name === imageNameOf(name, tag))
    .filter(({ definition: { template, expiresAtMs } }) => template?.sandbox && !expiresAtMs)
    .filter((it) => [undefined, it.definition.template!.sandbox].includes(query.sandboxID));
  const page = pageOf(snapshots, (it) => rankOf(it.createdAtMs, it.name), query, call.response);
  return [200, page.map((it) => described(it.name))];
}

async function fork(call: Call): Promise<Answer> {
  const { services, caller, isWanted } = call;
  demand(call, "run");
  const { count = 1, timeout = defaultTimeoutSeconds } = await readOptions(call.request, Fork);
  const [, info] = await sandboxOf(call);
  const image = `fork-of-${info.id}:${randomUUID().slice(0, 8)}`;
  const { start } = await take(call, info, image, forkImageTtlMs);
  const order = { ...likeParent(info), image, count, queueMs, ttlMs: ttlOf(timeout) };
  try {
    const forks = await startSandboxes(
      ...([services, caller, order, isWanted] as const),
      (reach) => start && startBeforeTtl(reach, start, hasLabel(info, "startsAtHome"), order.ttlMs),
    );
    return [201, forks.map((it) => ({ sandbox: connectionTo(call, it) }))];
  } finally {
    // The forks keep its layers.
    await services.catalogue.remove(caller.project, image).catch(ignore);
  }
}

export const snapshotRoutes = [
  route("snapshot", "POST /sandboxes/*/snapshots", "images", snapshot),
  route("listSnapshots", "GET /snapshots", "read", list),
  route("fork", "POST /sandboxes/*/fork", "images", fork),
];
