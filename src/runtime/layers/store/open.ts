import { chmod, mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { causeOf, refuse } from "../../../archive/errors.ts";
import { removeFolder } from "../../../archive/remove-folder.ts";
import { tarStore } from "../../images/layer-store.ts";
import { quoted, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { within } from "../../time.ts";
import type { LayerSettings } from "../settings.ts";
import { type DirectAddress, type StoreAddress, StoreFault, type Stores } from "../types.ts";
import { FolderStore } from "./folder.ts";
import type { ObjectStore } from "./objects.ts";
import { volumeStore } from "./volumes.ts";

export { openVolumeStore } from "./read-only.ts";

/** A daemon that has sandboxes to adopt waits no longer for its store. */
const checkLimitMs = 5000;

function checkEndpoint(endpoint: string): void {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url?.username || url?.password) {
    refuse("layers.s3Endpoint: give credentials in the AWS variables or files, not in the URL");
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    refuse(`layers.s3Endpoint: ${quoted(endpoint)} is not a URL like https://HOST:PORT`);
  }
}

export function addressOf(
  { store, s3Endpoint, s3Region }: Pick<LayerSettings, "store" | "s3Endpoint" | "s3Region">,
  dataFolder: string,
): DirectAddress {
  const expected = "give a folder, or s3://BUCKET/PREFIX";
  if (store === "") refuse(`layers.store is empty: ${expected}`);
  if (store === undefined || !/^(s3:|[a-z][a-z\d+.-]*:\/\/)/i.test(store)) {
    if (s3Endpoint !== undefined || s3Region !== undefined) {
      refuse("layers.s3Endpoint and layers.s3Region need a layers.store like s3://BUCKET/PREFIX");
    }
    return { folder: resolve(store ?? join(dataFolder, "layers")) };
  }
  if (/^[^/]*\/\/[^/]*@/.test(store)) {
    refuse("layers.store: give credentials in the AWS variables or files, not in the URL");
  }
  const [, bucket, path = ""] = /^s3:\/\/([\w.-]{3,255})(?:\/([^?#]*))?$/.exec(store) ?? [];
  if (bucket === undefined) refuse(`layers.store: cannot use ${quoted(store)}: ${expected}`);
  const parts = path.split("/").filter((part) => part !== "");
  if (parts.some((part) => part === "." || part === "..")) {
    refuse(`layers.store: the prefix of ${quoted(store)} has a . or .. in it`);
  }
  if (s3Endpoint !== undefined) checkEndpoint(s3Endpoint);
  return { bucket, prefix: parts.join("/"), endpoint: s3Endpoint, region: s3Region };
}

export function nameOf(address: DirectAddress): string {
  return "folder" in address ? address.folder : `s3://${address.bucket}/${address.prefix}`;
}

/** Touches nothing yet. */
export async function objectsAt(address: DirectAddress, drafts: string): Promise<ObjectStore> {
  if ("folder" in address) return new FolderStore(address.folder);
  return new (await import("./s3.ts")).S3Store(address, drafts);
}

export function storesOn(objects: ObjectStore, address: StoreAddress, drafts: string): Stores {
  return { address, objects, tars: tarStore(objects), volumes: volumeStore(objects), drafts };
}

export async function emptyPrivateFolder(folder: string): Promise<void> {
  try {
    await removeFolder(folder);
    await mkdir(folder, { recursive: true });
    await chmod(folder, 0o700);
  } catch (error) {
    refuse(`cannot use ${folder} for drafts: ${causeOf(error)}`);
  }
}

async function outageOf(objects: ObjectStore): Promise<string | null> {
  const checked = objects.check(AbortSignal.timeout(2 * checkLimitMs)).then(
    () => null,
    (error: unknown) => {
      if (error instanceof StoreFault) return error.message;
      throw error;
    },
  );
  const outage = await within(checkLimitMs, checked);
  return outage === undefined ? `the layer store at ${objects.placeOf("")} is silent` : outage;
}

/** Empties `drafts`. Refuses a store that is set up wrongly, and only warns of an outage. */
export async function openStores(
  address: DirectAddress,
  drafts: string,
  warn: Warn = ignore,
): Promise<Stores> {
  await emptyPrivateFolder(drafts);
  const objects = await objectsAt(address, drafts);
  const outage = await outageOf(objects);
  if (outage !== null) warn(`${outage}; what needs it will fail until it is back`);
  return storesOn(objects, address, drafts);
}
