/**
 * A recording is a folder of numbered segments, each of which can be replayed alone. A segment is
 * JSON lines: a `Header`, then an `Entry` for each event. Only its last line may be unfinished.
 */
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { PolicySettings } from "../../core/settings.ts";
import type { CoreVersion } from "./core-version.ts";

export const formatVersion = 1;

export const machineKinds = ["placer", "node", "ledger"] as const;
export type RecordedKind = (typeof machineKinds)[number];

export interface Header {
  readonly format: number;
  readonly kind: RecordedKind;
  readonly core: CoreVersion;
  readonly policy: PolicySettings;
  readonly policyHash: string;
  /** Of the source of `policy.module`, which is an absolute path. */
  readonly moduleHash?: string | undefined;
  /** The machine before the segment's first event. */
  readonly checkpoint: string;
}

export interface Entry {
  readonly atMs: number;
  readonly event: { readonly _tag: string };
  readonly commands: readonly unknown[];
}

export function hashPolicy(policy: unknown): string {
  return createHash("sha256").update(JSON.stringify(policy)).digest("hex").slice(0, 16);
}

export interface SegmentFile {
  readonly number: number;
  readonly path: string;
}

export function segmentPath(folder: string, number: number): string {
  return join(folder, `${String(number).padStart(8, "0")}.jsonl`);
}

/** Oldest first. Other files in the folder are none of the recording's business. */
export function listSegments(folder: string): SegmentFile[] {
  return readdirSync(folder)
    .filter((name) => /^\d{8,15}\.jsonl$/.test(name))
    .map((name) => ({ number: Number.parseInt(name, 10), path: join(folder, name) }))
    .sort((a, b) => a.number - b.number);
}
