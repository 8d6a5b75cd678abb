/**
 * What edges send to the archive. A shipment is one object: gzip members of JSON Lines, end to end,
 * so `zcat` reads it. Each but the last is a part: a header, and a run of one sandbox's entries. The
 * last is the contents. Parts point to their sandbox's earlier ones, so SQL need know only the last.
 */
import * as Schema from "effect/Schema";
import { promisify } from "node:util";
import { crc32, gunzip, gzip } from "node:zlib";
import { SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { type ObjectSource, layoutVersion } from "../layers/store/objects.ts";
import { StoreFault } from "../layers/types.ts";
import { Past } from "./past.ts";

const { Struct, Int, NullOr } = Schema;

const shipmentFormat = 1;
// One entry may hold two streams of 16 MiB, in base64.
const maxMemberBytes = 128 * 2 ** 20;

/** Objects outlast `retention.archive` by this, since a log begins before its sandbox ends. */
export const logSpanMs = 24 * 3_600_000;

/** Where a member lies. A shipment's number is about when it was begun, in ms since 1970. */
const Extent = Struct({ shipment: Int, startByte: Int, bytes: Int });
export type Extent = typeof Extent.Type;

const Part = Struct({
  ...Extent.fields,
  /** Among its sandbox's parts, from 1. */
  position: Int,
  firstStep: Int,
  /** The `markOf` each command that begins in it, or-ed. */
  marks: Int,
  /** How many of its sandbox's commands have no result by its end. */
  running: Int,
});
export type Part = typeof Part.Type;

export interface PartHeader {
  readonly sandbox: string;
  /** The `countLinked(position)` parts just before it. */
  readonly earlier: readonly Part[];
}

export interface Contents {
  /** Whether it names every log that is still open, and not only those in this shipment. */
  readonly isWhole: boolean;
  /** By serial. */
  readonly lastParts: readonly (readonly [number, Part])[];
}

export const ShippedSandbox = Struct({
  info: SandboxInfo,
  /** The id of the rollout whose key reaches it. */
  rollout: NullOr(Schema.String),
  /** Given with its end. */
  past: Schema.optional(Past),
  /** Given once no more of its log will come. Null if none of it has. */
  lastPart: Schema.optional(NullOr(Part)),
});
export type ShippedSandbox = typeof ShippedSandbox.Type;

export const sandboxesPerShipment = 500;
export const shipmentsPerWholeContents = 16;

/** All fail with `conflict` once the epoch has ended. */
export const shippingCalls = {
  /** Gives a number that no other object of this node has had. */
  beginShipment: { request: Struct({ epoch: Int }), reply: Int },
  /** All or nothing, and it may be repeated. `contents` is of an object that is in the store. */
  ship: {
    request: Struct({
      epoch: Int,
      sandboxes: Schema.Array(ShippedSandbox).pipe(Schema.maxItems(sandboxesPerShipment)),
      contents: NullOr(Extent),
    }),
    reply: Schema.Void,
  },
  /** Up to `lastSerial`, it owes an end only for `owed`. Any other that has none is lost. */
  takeStock: {
    request: Struct({ epoch: Int, lastSerial: Int, owed: Schema.Array(Int) }),
    reply: Schema.Void,
  },
};
export type Stock = typeof shippingCalls.takeStock.request.Type;
export type Shipment = typeof shippingCalls.ship.request.Type;

export function keyOfShipment(node: number, shipment: number): string {
  return `${layoutVersion}/trajectories/${node}/${shipment}`;
}

/** As in a Fenwick tree: n parts are found in log n reads, and each names about log n others. */
export function countLinked(position: number): number {
  return Math.min(position & -position, position - 1);
}

/** Two of 31 bits. As a Bloom filter, it spares most reads in the search for a command. */
export function markOf(command: string): number {
  const hash = crc32(command);
  return (1 << ((hash & 0xffff) % 31)) | (1 << ((hash >>> 16) % 31));
}

export function packMember(
  header: PartHeader | Contents,
  entries: readonly object[] = [],
): Promise<Buffer> {
  const lines = [{ format: shipmentFormat, ...header }, ...entries];
  return promisify(gzip)(lines.map((it) => `${JSON.stringify(it)}\n`).join(""), { level: 3 });
}

export async function readMember<Header, Entry = never>(
  objects: ObjectSource,
  node: number,
  { shipment, startByte, bytes }: Extent,
): Promise<[Header, ...Entry[]]> {
  const key = keyOfShipment(node, shipment);
  const packed = await objects.read(key, startByte, bytes);
  const unusable = (why: string): StoreFault =>
    new StoreFault("damaged", `${objects.placeOf(key)} ${why}`);
  const text = await promisify(gunzip)(packed, { maxOutputLength: maxMemberBytes }).catch(
    (error: Error) => Promise.reject(unusable(`is damaged: ${error.message}`)),
  );
  const lines = text.toString().trimEnd().split("\n");
  const values = lines.map((it) => JSON.parse(it) as { format?: number });
  if (values[0]!.format !== shipmentFormat) throw unusable("is of a newer dsec");
  return values as [Header, ...Entry[]];
}
