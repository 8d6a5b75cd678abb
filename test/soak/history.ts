/** All that clients asked and were told, and all that was done to the cluster, in the order of their ends. */
import { appendFileSync, writeFileSync } from "node:fs";

export class History {
  entries = [];

  constructor(file) {
    this.file = file;
    writeFileSync(file, "");
  }

  note(type, fields) {
    const entry = { type, atMs: Date.now(), ...fields };
    this.entries.push(entry);
    appendFileSync(this.file, `${JSON.stringify(entry)}\n`);
    return entry;
  }

  /** Gives the entry. It has the fields that `act` returns, or an `error`. */
  async record(type, fields, act) {
    const fromMs = Date.now();
    const failure = ({ code, outcome, message }) => ({ error: { code, outcome, message } });
    return this.note(type, { fromMs, ...fields, ...(await act().catch(failure)) });
  }
}
