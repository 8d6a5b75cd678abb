/** Copies an upload into the trajectory as it passes, so that none is held in memory. */
import { randomUUID } from "node:crypto";
import { limits } from "../../sdk/api/limits.ts";
import { UploadDigest } from "../agent/upload-digest.ts";
import type { TransferKind } from "../link/messages.ts";
import type { Trajectory } from "./trajectory.ts";

export type UploadKind = Extract<TransferKind, { readonly kind: "write-file" | "unpack" }>;

export function isUpload(what: { readonly kind: string }): what is UploadKind {
  return what.kind === "write-file" || what.kind === "unpack";
}

export class UploadRecord {
  readonly key: string | undefined;
  private readonly trajectory: Trajectory;
  private readonly what: UploadKind;
  private readonly user: string | null;
  private readonly name = randomUUID();
  private readonly digest: UploadDigest;
  private bytes = 0;
  private keptBytes = 0;
  private isComplete = false;

  constructor(trajectory: Trajectory, what: UploadKind, user: string | null, key?: string) {
    this.trajectory = trajectory;
    this.what = what;
    this.user = user;
    this.key = key;
    this.digest = new UploadDigest(what.kind);
  }

  async add(offset: number, piece: Uint8Array): Promise<void> {
    // A page may be sent again.
    if (offset !== this.bytes || piece.length === 0) return;
    const { trajectory } = this;
    const isWhole = this.keptBytes === this.bytes;
    this.digest.add(piece);
    this.bytes += piece.length;
    if (isWhole && this.bytes <= limits.trajectoryUploadBytes && trajectory.spend(piece.length)) {
      this.keptBytes += piece.length;
      await trajectory.log.addPiece(trajectory.serial, this.name, offset, piece);
    } else await this.dropUnlessComplete();
  }

  /** Call it once the files are in place, and before the client hears so. */
  async complete(): Promise<void> {
    if (this.isComplete) return;
    const { what, user, key, name, bytes } = this;
    const same = { path: what.path, user, owner: what.owner, bytes, sha256: this.digest.sha256 };
    await this.trajectory.append({
      body:
        "mode" in what
          ? { type: "write-file", mode: what.mode, ...same }
          : { type: "unpack", ...same },
      key,
      pieces: this.keptBytes === bytes ? { name, bytes } : undefined,
    });
    this.isComplete = true;
  }

  async dropUnlessComplete(): Promise<void> {
    const { trajectory } = this;
    if (this.isComplete || this.keptBytes === 0) return;
    trajectory.spentBytes -= this.keptBytes;
    this.keptBytes = 0;
    await trajectory.log.dropPieces(trajectory.serial, this.name);
  }
}
