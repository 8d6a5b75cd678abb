/** Fills one shipment's object from the journal. */
import type { TrajectoryEntry } from "../../../sdk/api/trajectories.ts";
import { formatId } from "../../link/ids.ts";
import {
  countLinked,
  type Extent,
  markOf,
  packMember,
  type Part,
  sandboxesPerShipment,
  type ShippedSandbox,
} from "../../link/shipments.ts";
import type { SandboxRecord } from "../record.ts";
import { type Backlog, type Progress, shippedOf } from "./backlog.ts";

const bytesPerShipment = 16 * 2 ** 20;

export class Packing {
  readonly members: Buffer[] = [];
  /** Those whose logs end in this shipment. */
  readonly finished: ShippedSandbox[] = [];
  /** By serial. */
  readonly logs = new Map<number, Progress>();
  readonly shipment: number;
  private readonly backlog: Backlog;
  private bytes = 0;

  constructor(shipment: number, backlog: Backlog) {
    this.shipment = shipment;
    this.backlog = backlog;
  }

  get isFull(): boolean {
    return this.bytes >= bytesPerShipment || this.finished.length >= sandboxesPerShipment;
  }

  /** `entries` follow those of the sandbox's last part. */
  async add(record: SandboxRecord, entries: readonly TrajectoryEntry[]): Promise<void> {
    const { serial } = record.id;
    const log = this.logs.get(serial) ?? { serial, parts: [], nextStep: 0 };
    const newest = async (count: number): Promise<Part[]> =>
      [...(await this.backlog.newestParts(serial, count)), ...log.parts].slice(-count);
    const [previous] = await newest(1);
    const position = (previous?.position ?? 0) + 1;
    const earlier = position === 1 ? [] : await newest(countLinked(position));
    const member = await packMember({ sandbox: formatId(record.id), earlier }, entries);
    let [marks, running] = [0, previous?.running ?? 0];
    for (const it of entries) {
      if (it.type === "command") [marks, running] = [marks | markOf(it.command), running + 1];
      if (it.type === "result" || it.type === "refused") running--;
    }
    const part = { ...this.append(member), position, firstStep: entries[0]!.step, marks, running };
    log.parts.push(part);
    log.nextStep = part.firstStep + entries.length;
    this.logs.set(serial, log);
    if (entries.at(-1)!.type !== "ended") return;
    this.finished.push({ ...shippedOf(record), lastPart: part });
  }

  /** Adds the contents, and says where they lie. */
  async close(isWhole: boolean): Promise<Extent> {
    const lastParts = new Map(isWhole ? await this.backlog.lastParts() : []);
    for (const { serial, parts } of this.logs.values()) lastParts.set(serial, parts.at(-1)!);
    return this.append(await packMember({ isWhole, lastParts: [...lastParts] }));
  }

  private append(member: Buffer): Extent {
    const startByte = this.bytes;
    this.members.push(member);
    this.bytes += member.length;
    return { shipment: this.shipment, startByte, bytes: member.length };
  }
}
