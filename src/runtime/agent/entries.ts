/** Reads what the agent's program `entries` writes. A sandbox may have sent anything. */
import { constants } from "node:fs";
import type { FileEntry } from "../../sdk/api/entries.ts";
import type { FileEvent } from "../link/file-calls.ts";
import { problem } from "../problem.ts";

const { S_IFMT, S_IFREG, S_IFDIR, S_IFLNK } = constants;
const types = new Map<number, FileEntry["type"]>([
  [S_IFREG, "file"],
  [S_IFDIR, "folder"],
  [S_IFLNK, "symlink"],
]);
const eventTypes = ["create", "write", "remove", "rename", "chmod"] as const;

const malformed = (): Error => problem("conflict", "the sandbox sent a malformed entry");
const typeOf = (mode: number): FileEntry["type"] => types.get(mode & S_IFMT) ?? "other";
const cutShort = malformed();

export class Fields {
  private readonly bytes: Buffer;
  private at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  get isOver(): boolean {
    return this.at === this.bytes.length;
  }

  get rest(): Buffer {
    return this.bytes.subarray(this.at);
  }

  text(): string {
    const end = this.bytes.indexOf(0, this.at);
    if (end < 0) throw cutShort;
    const text = this.bytes.toString("utf8", this.at, end);
    this.at = end + 1;
    return text;
  }

  number(): number {
    const value = Number(this.text());
    if (!Number.isFinite(value)) throw malformed();
    return value;
  }

  entry(): FileEntry {
    const path = this.text();
    const [mode, targetMode] = [this.number(), this.number()];
    const [bytes, modifiedAtMs] = [this.number(), this.number()];
    const [owner, group, targetPath] = [this.text(), this.text(), this.text()];
    const pairs: [string, string][] = [];
    for (let name = this.text(); name !== ""; name = this.text()) pairs.push([name, this.text()]);
    const type = typeOf(mode);
    const targetType = targetMode === 0 ? null : typeOf(targetMode);
    const target = { path: targetPath, type: targetType, mode: targetMode & 0o7777 };
    return {
      ...{ path, type, mode: mode & 0o7777, bytes, modifiedAtMs, owner, group },
      ...{ target: type === "symlink" ? target : null, attributes: Object.fromEntries(pairs) },
    };
  }

  /** Null if the rest of it is still to come. */
  event(): FileEvent | "caught-up" | null {
    const start = this.at;
    try {
      const word = this.text();
      if (word === "caught-up") return word;
      const type = eventTypes.find((it) => it === word);
      if (type === undefined) throw malformed();
      return { type, path: this.text(), entry: this.number() === 1 ? this.entry() : null };
    } catch (error) {
      if (error !== cutShort) throw error;
      this.at = start;
      return null;
    }
  }
}
