/** What tells a repeated upload from another one under the same key. */
import { createHash } from "node:crypto";
import { HEADER_BYTES, timelessHeader } from "./records.ts";

/** A folder's times are left out: a trainer that is started again makes or checks out its files anew. */
export class UploadDigest {
  private readonly hash = createHash("sha256");
  private header = Buffer.alloc(0);
  private bytesToNextHeader: number;

  constructor(kind: "write-file" | "unpack") {
    this.bytesToNextHeader = kind === "unpack" ? 0 : Infinity;
  }

  add(piece: Uint8Array): void {
    for (let rest = piece; rest.length > 0;) {
      const part = rest.subarray(0, this.bytesToNextHeader || HEADER_BYTES - this.header.length);
      rest = rest.subarray(part.length);
      if (this.bytesToNextHeader === 0) this.addToHeader(part);
      else {
        this.hash.update(part);
        this.bytesToNextHeader -= part.length;
      }
    }
  }

  get sha256(): string {
    return this.hash.copy().digest("hex");
  }

  private addToHeader(part: Uint8Array): void {
    this.header = Buffer.concat([this.header, part]);
    if (this.header.length < HEADER_BYTES) return;
    const { bytes, followingBytes } = timelessHeader(this.header);
    this.hash.update(bytes);
    this.bytesToNextHeader = followingBytes;
    this.header = Buffer.alloc(0);
  }
}
