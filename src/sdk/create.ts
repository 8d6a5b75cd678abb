/// <reference lib="esnext.disposable" preserve="true" />
/** Creating sandboxes so that none is left behind by a failure or an abort. */
import { createHash, randomUUID } from "node:crypto";
import type { Created, CreateRequest } from "./api/sandboxes.ts";
import { forEachAtOnce } from "./at-once.ts";
import { type Clusters, createLookUp, startSomewhere } from "./clusters/spill.ts";
import { hasCode, invalid } from "./error.ts";
import { type Abortable, refuseUnknown } from "./options.ts";
import { type CreatedSandbox, RemoteSandbox, type Sandbox } from "./sandbox.ts";

export interface CreateOptions extends Omit<CreateRequest, "count">, Abortable {}

/** Part of what a key means: with another size, a repeated `createMany` would be a conflict. */
const sandboxesPerRequest = 100;
// A gateway sends an edge one message for all that are under way, so a wide burst costs less.
const requestsAtOnce = 32;
const removalsAtOnce = 32;
const maxCount = 1_000_000;

/** Tries every one before it throws, unless the gateway is gone. */
async function removeAll(sandboxes: readonly Sandbox[]): Promise<void> {
  const errors: unknown[] = [];
  await forEachAtOnce(sandboxes, removalsAtOnce, (sandbox) =>
    Promise.resolve(sandbox[Symbol.asyncDispose]()).catch((error: unknown) => {
      if (hasCode(error, "unreachable")) throw error;
      errors.push(error);
    }),
  );
  if (errors.length > 0) throw errors[0];
}

/** The caller gets a copy, so one that is taken off the array is still removed. */
export function asDisposable(made: CreatedSandbox[]): CreatedSandbox[] & AsyncDisposable {
  const disposal = { value: () => removeAll(made) };
  return Object.defineProperty([...made], Symbol.asyncDispose, disposal) as CreatedSandbox[] &
    AsyncDisposable;
}

export function checkCount(count: number): void {
  if (Number.isInteger(count) && count >= 0 && count <= maxCount) return;
  throw invalid("count", `expected a whole number from 0 to ${maxCount}`);
}

function keyOfPart(key: string, part: number): string {
  return part === 0 ? key : `${createHash("sha256").update(key).digest("base64url")}.${part}`;
}

async function createAllOrNone(
  clusters: Clusters,
  count: number,
  { signal, key: given, ...request }: CreateOptions,
): Promise<CreatedSandbox[]> {
  const key = given ?? randomUUID();
  const counts = Array.from({ length: Math.ceil(count / sandboxesPerRequest) }, (_, part) =>
    Math.min(sandboxesPerRequest, count - part * sandboxesPerRequest),
  );
  const parts: CreatedSandbox[][] = [];
  try {
    await forEachAtOnce(counts, requestsAtOnce, async (count, part) => {
      signal?.throwIfAborted();
      // A request is never cut off, as only its answer says what there is to remove.
      const json = { ...request, count, key: keyOfPart(key, part) };
      const [made, transport] = await startSomewhere<Created>(clusters, {
        ...{ method: "POST", path: "/sandboxes", json, isTwinHarmless: given === undefined },
        lookUpPath: () => createLookUp(given && json.key),
      });
      parts[part] = made.sandboxes.map((info) =>
        Object.assign(new RemoteSandbox(transport, info.id, info.job), { info }),
      );
    });
    signal?.throwIfAborted();
    return parts.flat();
  } catch (error) {
    // The first failure is the one to report.
    await removeAll(parts.flat()).catch(() => undefined);
    throw error;
  }
}

export async function createSandboxes(
  clusters: Clusters,
  count: number,
  options: CreateOptions,
): Promise<CreatedSandbox[]> {
  checkCount(count);
  if (typeof options !== "object") throw invalid("image", "expected options such as { image }");
  refuseUnknown({ count: (options as CreateRequest).count });
  const { signal } = options;
  signal?.throwIfAborted();
  const creating = createAllOrNone(clusters, count, options);
  if (signal === undefined) return creating;
  const [transport] = clusters;
  return new Promise((resolve, reject) => {
    const onAbort = (): void => {
      const cleanUp: Promise<unknown> = creating.catch(() => transport.cleanUps.delete(cleanUp));
      transport.cleanUps.add(cleanUp);
      reject(signal.reason as Error);
    };
    signal.addEventListener("abort", onAbort);
    void creating.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}
