import { createRequire } from "node:module";

export interface CoreVersion {
  readonly version: string;
  readonly hash: string;
}

const { version } = createRequire(import.meta.url)("dsec-ts/package.json") as { version: string };

/**
 * The hash is of the files in src/core. It is written out because a build has no such files, and a
 * test fails until it follows each change to them.
 */
export const coreVersion: CoreVersion = { version, hash: "d22db668b1448c63" };
