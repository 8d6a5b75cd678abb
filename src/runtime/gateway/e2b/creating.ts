/** Turns an E2B create into a native one. */
import * as Schema from "effect/Schema";
import { Env, ImageName, integer, Labels } from "../../../sdk/api/fields.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { CreateRequest, type SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { fingerprintOf } from "../../fingerprint.ts";
import { fieldProblem, hasCode, type ProblemError } from "../../problem.ts";
import { isOtherRolloutsImage } from "../caller.ts";
import { decodeJson } from "../http/input.ts";
import { briefOf, ownLabelPrefix, ownLabels } from "./descriptions.ts";
import { NetworkOptions, rulesOf } from "./network.ts";
import type { Answer, Call } from "./routes.ts";
import { backendOf, queueMs, startBeforeTtl, startSandboxes } from "./starting.ts";
import { noSuchTemplate, splitName } from "./templates.ts";
import { readOptions, unimplemented, Unused } from "./wire.ts";

const { optional, Struct } = Schema;
const Flag = optional(Schema.Boolean);
const defaultTemplate = "base";
const chosenPrefix = "dsec.";

export const defaultTimeoutSeconds = 300;
export const Seconds = integer(0, 30 * 86_400);
export const sizeFields = {
  cpuCount: optional(integer(1, 4096)),
  memoryMB: optional(integer(8, 2 ** 24)),
};

const NewSandbox = Struct({
  templateID: optional(ImageName),
  timeout: optional(Seconds),
  ...sizeFields,
  metadata: optional(Labels),
  envVars: optional(Env),
  allow_internet_access: Flag,
  network: optional(NetworkOptions),
  autoPause: Flag,
  autoPauseMemory: Flag,
  autoResume: optional(Struct({ enabled: Flag })),
  /** Every sandbox gets a token, and asks for it. */
  secure: Flag,
  ...{ mcp: Unused, iam: Unused, volumeMounts: Unused },
});

const Chosen = CreateRequest.pick("image", "backend", "job", "diskMiB", "pids", "priority", "qos");
type Chosen = typeof Chosen.Type;

/** E2B's 0 is at once, and ours is never. */
export const ttlOf = (seconds: number): number => Math.max(1, seconds * 1000);

/** Metadata such as `dsec.backend` set what E2B's create has no field for. */
function chosenIn(metadata: Readonly<Record<string, string>>, template: string): Chosen {
  const given = Object.entries(metadata)
    .filter(([name]) => name.startsWith(chosenPrefix))
    .map(([name, text]) => [name.slice(chosenPrefix.length), text] as const)
    .map(([name, text]) => [name, /^(diskMiB|pids|priority)$/.test(name) ? Number(text) : text]);
  const image = (template === defaultTemplate && metadata.image) || template;
  try {
    return decodeJson(Buffer.from(JSON.stringify({ image, ...Object.fromEntries(given) })), Chosen);
  } catch (error) {
    throw fieldProblem("metadata", `${chosenPrefix}${(error as ProblemError).message}`);
  }
}

function checkMetadata(metadata: Readonly<Record<string, string>>): void {
  const names = Object.keys(metadata);
  const most = limits.labels - Object.keys(ownLabels).length;
  if (names.length > most) throw fieldProblem("metadata", `expected at most ${most} names`);
  if (!names.some((name) => name.startsWith(ownLabelPrefix))) return;
  throw fieldProblem("metadata", `names that start with ${ownLabelPrefix} are the gateway's`);
}

/** With the token for its commands and files. */
export function connectionTo({ services, apiKey }: Call, info: SandboxInfo): object {
  const envdAccessToken = services.e2b.visitors.admit(apiKey, info.id);
  return { ...briefOf(info), envdAccessToken };
}

export async function create(call: Call): Promise<Answer> {
  const { services, caller, request, isWanted } = call;
  const { settings, templates, heritages } = services.e2b;
  const given = await readOptions(request, NewSandbox);
  const { metadata = {}, timeout = defaultTimeoutSeconds, templateID = defaultTemplate } = given;
  if (given.autoPause && given.autoPauseMemory === false) {
    throw unimplemented("autoPauseMemory", "a pause that drops the memory");
  }
  checkMetadata(metadata);
  const {
    image: reference,
    backend = settings.backend,
    ...chosen
  } = chosenIn(metadata, templateID);
  const isHidden = isOtherRolloutsImage(caller, reference);
  // One that the catalogue lacks may be a rollout's own, or a Docker Engine's.
  const found = isHidden ? undefined : await templates.find(caller.project, reference);
  const { template, cwd } = found?.definition ?? {};
  const heritage = await heritages.keep(caller.project, template ?? {});
  const labels = {
    ...metadata,
    [ownLabels.template]: template === undefined ? reference : splitName(reference).name,
    ...(heritage !== undefined && { [ownLabels.heritage]: heritage }),
    ...(given.autoResume?.enabled && { [ownLabels.autoResume]: "" }),
    ...(cwd === null && { [ownLabels.startsAtHome]: "" }),
  };
  const { allow_internet_access } = given;
  const idempotencyKey = request.headers["idempotency-key"];
  const order: CreateRequest = {
    image: found?.name ?? reference,
    ...(found === undefined ? { backend } : backendOf(services, backend)),
    cpu: given.cpuCount ?? template?.cpu,
    memoryMiB: given.memoryMB ?? template?.memoryMiB,
    diskMiB: template?.diskMiB,
    ...chosen,
    ...{ labels, env: given.envVars, queueMs },
    network: rulesOf({ allow_internet_access, ...given.network }, settings.internet),
    ...{ ttlMs: ttlOf(timeout), onTtl: given.autoPause ? "pause" : "end", idleTtlMs: 0 },
    key: idempotencyKey && `e2b-${fingerprintOf(idempotencyKey)}`,
  };
  const start = template?.start;
  const [info] = await startSandboxes(
    ...([services, caller, order, isWanted] as const),
    (reach) => start && startBeforeTtl(reach, start, cwd === null, order.ttlMs!),
  ).catch((error: unknown) => {
    const isMissing = hasCode(error, "not-found") && (error as ProblemError).problem.field;
    throw isMissing === "image" ? noSuchTemplate(reference) : error;
  });
  return [201, connectionTo(call, info!)];
}
