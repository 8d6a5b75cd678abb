/** For the layer service. Nothing that this loads imports Effect, and a client only if needed. */
import type { StoreAddress, VolumeStore } from "../types.ts";
import { FolderSource } from "./folder-source.ts";
import type { ObjectSource } from "./objects.ts";
import { openVolume } from "./volume-reader.ts";

async function sourceAt(address: StoreAddress): Promise<ObjectSource> {
  if ("folder" in address) return new FolderSource(address.folder);
  if ("bucket" in address) return new (await import("./s3-source.ts")).S3Source(address);
  if ("database" in address) throw new Error("only a gateway reads layers from the database");
  return new (await import("./gateway-source.ts")).GatewaySource(address);
}

/** Creates and removes nothing, and asks the store nothing until a volume is opened. */
export async function openVolumeStore(address: StoreAddress): Promise<Pick<VolumeStore, "open">> {
  const objects = await sourceAt(address);
  return { open: (volume, signal) => openVolume(objects, volume, signal) };
}
