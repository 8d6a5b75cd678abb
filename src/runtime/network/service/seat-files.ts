/** What a new service needs to plug the sandboxes of a killed one in again. */
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Policy } from "../policy.ts";
import { membersFolder } from "../protocol.ts";
import type { Member } from "../types.ts";

export interface SavedSeat {
  readonly member: Member;
  readonly address: string;
  readonly policy: Policy;
}

/** Nothing is synced: no sandbox outlives the machine. */
export class SeatFiles {
  readonly #folder: string;

  constructor(serviceFolder: string) {
    this.#folder = join(serviceFolder, membersFolder);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
  }

  /** Writes it aside, where a full disk shows, and returns what puts it in place. */
  prepare(seat: SavedSeat): () => void {
    const path = join(this.#folder, seat.member.id);
    writeFileSync(`${path}.new`, JSON.stringify(seat));
    return () => renameSync(`${path}.new`, path);
  }

  remove(id: string): void {
    for (const name of [id, `${id}.new`]) rmSync(join(this.#folder, name), { force: true });
  }

  /** Removes those that are unfinished or spoilt. */
  readAll(): SavedSeat[] {
    return readdirSync(this.#folder).flatMap((name) => {
      try {
        const seat = JSON.parse(readFileSync(join(this.#folder, name), "utf8")) as SavedSeat;
        if (seat.member.id === name) return [seat];
      } catch {
        // Removed below.
      }
      this.remove(name);
      return [];
    });
  }
}
