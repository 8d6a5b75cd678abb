/** A project's images. */
import type { ImageCheck, ImageInfo, ImageList } from "./api/images.ts";
import { asInvalid } from "./error.ts";
import type { DiskOptions, ImportOptions } from "./import-image.ts";
import { segment } from "./options.ts";
import type { Transport } from "./transport.ts";

export interface Images {
  /** `source` is a folder, a tar, an OCI layout or a registry reference. This process reads it. */
  import(name: string, source: string, options?: ImportOptions): Promise<ImageInfo>;
  /** A bootable disk for the `vm` backend: raw or qcow2, plain or compressed with gzip or zstd. */
  importDisk(name: string, file: string, options?: DiskOptions): Promise<ImageInfo>;
  /** Reads all of it in the store, and makes damaged EROFS layers again. */
  check(name: string): Promise<ImageCheck>;
  list(): Promise<ImageInfo[]>;
  inspect(name: string): Promise<ImageInfo>;
  remove(name: string): Promise<void>;
}

export function imagesOf(transport: Transport): Images {
  const pathOf = (name: string): string => `/images/${segment("name", name)}`;
  return {
    async import(name, source, options = {}) {
      const { importImage } = await import("./import-image.ts");
      return importImage(transport, pathOf(name), source, options).catch((error: unknown) => {
        throw asInvalid("source", error);
      });
    },
    async importDisk(name, file, options = {}) {
      const { importDisk } = await import("./import-image.ts");
      return importDisk(transport, pathOf(name), file, options).catch((error: unknown) => {
        throw asInvalid("source", error);
      });
    },
    check: async (name) => transport.json({ method: "POST", path: `${pathOf(name)}/check` }),
    async list() {
      return [...(await transport.json<ImageList>({ method: "GET", path: "/images" })).images];
    },
    inspect: async (name) => transport.json({ method: "GET", path: pathOf(name) }),
    remove: async (name) => transport.delete(pathOf(name)),
  };
}
