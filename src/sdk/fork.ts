/// <reference lib="esnext.disposable" preserve="true" />
/** A fork is a snapshot under a passing name, and a create from that. */
import { randomUUID } from "node:crypto";
import type { CreateRequest, SandboxInfo } from "./api/sandboxes.ts";
import { imagesOf } from "./catalogue.ts";
import { asDisposable, checkCount, type CreateOptions, createSandboxes } from "./create.ts";
import { refuseUnknown } from "./options.ts";
import type { CreatedSandbox, Sandbox, SnapshotOptions } from "./sandbox.ts";
import type { Transport } from "./transport.ts";

/** What is not given is as in the sandbox that is forked. */
export interface ForkOptions
  extends Omit<CreateOptions, "image" | "key">, Pick<SnapshotOptions, "exclude"> {}

/** For when this process dies before it has removed the image. */
const imageTtlMs = 24 * 3_600_000;

export function likeParent(parent: SandboxInfo): Omit<CreateRequest, "image"> {
  const { cpu, memoryMiB, diskMiB, pids, setuid, tracing, privileged, labels, priority } = parent;
  const { backend, driver, ttlMs, onTtl, idleTtlMs, job, qos, network, protect } = parent;
  const guards = {
    network: network ?? undefined,
    protect: protect.length > 0 ? protect : undefined,
  };
  const kind = { backend: backend === "container" ? driver : backend, setuid, tracing, privileged };
  const limits = { cpu, memoryMiB, diskMiB, pids, ttlMs, onTtl, idleTtlMs };
  return { ...kind, ...limits, ...guards, labels, priority, qos, job: job || undefined };
}

export async function fork(
  transport: Transport,
  parent: Sandbox,
  count: number,
  { exclude, ...options }: ForkOptions,
): Promise<CreatedSandbox[] & AsyncDisposable> {
  const { image: givenImage, key } = options as CreateOptions;
  refuseUnknown({ image: givenImage, key });
  checkCount(count);
  const given = Object.fromEntries(Object.entries(options).filter(([, it]) => it !== undefined));
  const inherited = likeParent(await parent.inspect());
  const image = `fork-of-${parent.id}:${randomUUID().slice(0, 8)}`;
  try {
    await parent.snapshot(image, { exclude, ttlMs: imageTtlMs, signal: options.signal });
    return asDisposable(
      await createSandboxes([transport], count, { ...inherited, ...given, image }),
    );
  } finally {
    // The forks keep its layers.
    await imagesOf(transport)
      .remove(image)
      .catch(() => undefined);
  }
}
