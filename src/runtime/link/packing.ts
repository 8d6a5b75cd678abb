/** One connection's frames as MessagePack. An object's keys cross once, and a number stands for them after that. */
import { Packr, Unpackr } from "msgpackr";
import type { Frame } from "./link.ts";
import { restore, shorten, type ShortProposal } from "./proposals.ts";

/** It unpacks as the same, but no name in it can pass for a method. */
function withMaps(value: unknown): unknown {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return value.map(withMaps);
  return new Map(Object.entries(value).map(([name, it]) => [name, withMaps(it)]));
}

export class FrameCodec {
  private packr = new Packr({ sequential: true });
  private readonly unpackr = new Unpackr({ sequential: true, mapsAsObjects: true });

  pack(frame: Frame): Buffer {
    const short = shorten(frame);
    try {
      return this.packr.pack(short);
    } catch {
      // It may have numbered keys in what is now thrown away. A new one numbers all of them again.
      this.packr = new Packr({ sequential: true });
      // Labels that hide `constructor` pass for an instance of a class, whose `toJSON` it calls.
      return this.packr.pack(withMaps(short));
    }
  }

  unpack(message: Buffer): Frame[] {
    return (this.unpackr.unpackMultiple(message) as (Frame | ShortProposal)[]).map(restore);
  }
}
