/** Writes one live sandbox's trajectory, within its bounds. */
import { hash } from "node:crypto";
import type { CommandRequest } from "../../sdk/api/commands.ts";
import type { GuardEvent } from "../../sdk/api/events.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { GivenFile } from "../link/messages.ts";
import type { Step, StepBody, StepLog } from "./step-log.ts";

type Content = { readonly bytes: number; readonly sha256: string };

// A request this small is kept whatever the budget, like the command's own row.
const alwaysKeptBytes = 4096;

export class Trajectory {
  /** Of all that it keeps. */
  spentBytes = 0;
  readonly log: StepLog;
  readonly serial: number;
  private readonly complain: (error: unknown) => void;
  private readonly counts = new Map<string, number>();
  private isClosed = false;

  constructor(log: StepLog, serial: number, complain: (error: unknown) => void) {
    this.log = log;
    this.serial = serial;
    this.complain = complain;
  }

  async recover(): Promise<void> {
    const { bytes } = await this.log.measure(this.serial);
    this.spentBytes += bytes;
  }

  /** Its last entry has a number from here on, so nothing may come before it any more. */
  close(): void {
    this.isClosed = true;
  }

  /** Whether this much more content may be kept. If so, it counts from now on. */
  spend(bytes: number): boolean {
    if (this.spentBytes + bytes > limits.trajectoryBytes) return false;
    this.spentBytes += bytes;
    return true;
  }

  /** For a step that a replay needs: its request fails if the journal does. */
  async append(step: Step): Promise<void> {
    if (!this.isClosed) await this.log.append(this.serial, step);
  }

  /** For a step that only tells. It never fails. */
  note(body: StepBody, key?: string): Promise<void> {
    return this.append({ body, key }).catch(this.complain);
  }

  /** For what a client or a task can cause without end. */
  noteOften(
    body: StepBody,
    kind: string = body.type,
    maxCount = 10_000,
    key?: string,
  ): Promise<void> {
    const count = (this.counts.get(kind) ?? 0) + 1;
    this.counts.set(kind, count);
    if (count > maxCount + 1) return Promise.resolve();
    return this.note(count > maxCount ? { type: "omitted", kind } : body, key);
  }

  /** Each kind has its own bound, so that a flood of one cannot hide another. */
  noteEvent(event: GuardEvent, key?: string): Promise<void> {
    return this.noteOften({ type: "event", ...event }, event.event, limits.eventsOfOneKind, key);
  }

  stepOfStdin(command: string, offset: number | null, bytes: Uint8Array, closes: boolean): Step {
    const step = this.withContent(bytes, (it) => ({
      type: "stdin",
      command,
      offset,
      closes,
      ...it,
    }));
    // The same write may be sent again. No client's key has a space.
    const key = offset === null ? undefined : `${command} ${offset} ${bytes.length} ${closes}`;
    return { ...step, key };
  }

  stepsOfCommand(command: string, given: CommandRequest, files: readonly GivenFile[]): Step[] {
    const request = { ...given, key: undefined, lossless: undefined };
    const { length } = JSON.stringify(request);
    const isKept = this.spend(length) || length <= alwaysKeptBytes;
    const writes = files.map(({ path, mode, bytes }) =>
      this.withContent(bytes, (it) => ({ type: "write-file", path, user: null, mode, ...it })),
    );
    return [...writes, { body: { type: "command", command, request: isKept ? request : null } }];
  }

  private withContent(bytes: Uint8Array, describe: (content: Content) => StepBody): Step {
    const sha256 = hash("sha256", bytes);
    const content = this.spend(bytes.length) ? bytes : undefined;
    return { body: describe({ bytes: bytes.length, sha256 }), content };
  }
}
