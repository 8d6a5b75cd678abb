/** Writes down all that a machine hears and orders, so that `dsec replay` can check it offline. */
import type { Machine } from "../../core/machine.ts";
import type { PolicySettings } from "../../core/settings.ts";
import { messageOf } from "../problem.ts";
import { coreVersion } from "./core-version.ts";
import { formatVersion, hashPolicy, type Header, type RecordedKind } from "./format.ts";
import { SegmentWriter } from "./segment-writer.ts";

export interface RecorderOptions {
  readonly folder: string;
  readonly kind: RecordedKind;
  /** The settings that the machine runs under. */
  readonly policy: PolicySettings;
  readonly moduleHash?: string | undefined;
  /** For the folder. It is exceeded only to hold one segment of twice a checkpoint's size. */
  readonly maxBytes: number;
  warn(message: string): void;
}

export type RecordedMachine<Event, Command> = Machine<Event, Command> & { close(): void };

const flushAfterMs = 100;
const flushAtLength = 256 * 1024;
const retryAfterMs = 10_000;

class Recorder<Event, Command> implements RecordedMachine<Event, Command> {
  private readonly machine: Machine<Event, Command>;
  private readonly options: RecorderOptions;
  private segment: SegmentWriter | null = null;
  private unwritten = "";
  private timer: NodeJS.Timeout | null = null;
  private nowMs = 0;
  private resumeAtMs = -Infinity;
  private hasWarned = false;

  constructor(machine: Machine<Event, Command>, options: RecorderOptions) {
    this.machine = machine;
    this.options = options;
  }

  handle(event: Event, nowMs: number, emit: (command: Command) => void): void {
    this.nowMs = nowMs;
    if (this.segment === null && nowMs >= this.resumeAtMs) this.openSegment();
    if (this.segment === null) return this.machine.handle(event, nowMs, emit);

    let line = `{"atMs":${nowMs},"event":${this.toJson(event)},"commands":[`;
    let separator = "";
    try {
      this.machine.handle(event, nowMs, (command) => {
        line += separator + this.toJson(command);
        separator = ",";
        emit(command);
      });
    } catch (error) {
      // No replay could reach the state that half an event leaves.
      this.flush();
      this.suspend(error);
      throw error;
    }
    this.add(`${line}]}\n`);
  }

  wakeAtMs(): number {
    return this.machine.wakeAtMs();
  }

  checkpoint(): string {
    return this.machine.checkpoint();
  }

  /** Later events still pass through. */
  close(): void {
    this.flush();
    this.endSegment();
    this.resumeAtMs = Infinity;
  }

  private toJson(message: Event | Command): string {
    try {
      return JSON.stringify(message);
    } catch (error) {
      this.flush();
      this.suspend(error);
      return "";
    }
  }

  private openSegment(): void {
    const { folder, kind, policy, moduleHash, maxBytes } = this.options;
    try {
      const header: Header = {
        format: formatVersion,
        kind,
        core: coreVersion,
        policy,
        policyHash: hashPolicy(policy),
        moduleHash,
        checkpoint: this.machine.checkpoint(),
      };
      this.segment = new SegmentWriter(folder, maxBytes, `${JSON.stringify(header)}\n`);
    } catch (error) {
      this.suspend(error);
    }
  }

  private add(line: string): void {
    if (this.segment === null) return;
    this.unwritten += line;
    if (this.unwritten.length >= Math.min(flushAtLength, this.segment.bytesLeft)) this.flush();
    else this.timer ??= setTimeout(() => this.flush(), flushAfterMs);
  }

  private flush(): void {
    const { segment, unwritten } = this;
    if (this.timer !== null) clearTimeout(this.timer);
    this.timer = null;
    this.unwritten = "";
    if (segment === null || unwritten === "") return;
    try {
      segment.append(unwritten);
    } catch (error) {
      return this.suspend(error);
    }
    if (segment.bytesLeft > 0) return;
    this.endSegment();
    // After a whole segment without trouble, the next failure is news again.
    this.hasWarned = false;
  }

  private endSegment(): void {
    this.segment?.close();
    this.segment = null;
  }

  private suspend(error: unknown): void {
    this.endSegment();
    this.resumeAtMs = this.nowMs + retryAfterMs;
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.options.warn(
      `cannot record to ${this.options.folder}: ${messageOf(error)}. Sandboxes are not affected, ` +
        `and recording is tried again every ${retryAfterMs / 1000} s.`,
    );
  }
}

/** The same machine, recorded. A failure to record is a warning, and never reaches the caller. */
export function recordMachine<Event, Command>(
  machine: Machine<Event, Command>,
  options: RecorderOptions,
): RecordedMachine<Event, Command> {
  return new Recorder(machine, options);
}
