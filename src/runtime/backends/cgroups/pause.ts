/**
 * One container's pauses, on any driver. A freezer alone cannot tell a pause from a snapshot that a
 * crash cut short, so a mark lasts from before the freeze until after the thaw. Memory is a bonus:
 * a reclaim that fails leaves the sandbox paused, and the report says so.
 */
import { readFileSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { codeOf, messageOf } from "../../../archive/errors.ts";
import type { PauseInfo } from "../../../sdk/api/sandboxes.ts";
import { ignore, Turns } from "../../promises.ts";
import { within } from "../../time.ts";
import type { Instance, Use } from "../driver.ts";
import type { CgroupMemory } from "./memory.ts";

export interface PauseParts {
  readonly mark: string;
  /** Both may be repeated. */
  freeze(): Promise<void>;
  thaw(): Promise<void> | void;
  measure(): Promise<Use>;
  /** Or why its memory is out of our reach. */
  memory(): CgroupMemory | string;
}

export type PauseMethods = Required<
  Pick<Instance, "pause" | "hurryPause" | "resume" | "isPaused" | "describePause" | "reclaim">
>;

const markVersion = 1;
/** No pause or removal is ordered during a reclaim, which may be queued behind a whole job's. */
const reclaimPatienceMs = 2000;

/** What it used before the pause. Null without a mark, and zero if a crash left that empty. */
function readMark(path: string): number | null {
  try {
    const [version, usedMiB] = readFileSync(path, "latin1").split(" ").map(Number);
    return version === markVersion && usedMiB ? usedMiB : 0;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}

function rounded(mib: number): number {
  return Math.round(mib * 10) / 10;
}

export class ContainerPause {
  readonly #parts: PauseParts;
  /** A snapshot ends with a thaw, so it must not overlap a pause or a resume. */
  readonly #freezes = new Turns();
  #isPaused = false;
  #usedBeforeMiB = 0;
  #usedMiB = 0;
  #reason: string | null = null;
  /** The latest reclaim or prefetch. It never rejects. */
  #work = { done: Promise.resolve(), stopper: new AbortController() };
  #hurry: () => void = ignore;

  constructor(parts: PauseParts) {
    this.#parts = parts;
  }

  readonly methods: PauseMethods = {
    pause: () => this.#pause(),
    hurryPause: () => this.#hurry(),
    resume: () => this.#resume(),
    isPaused: () => this.#isPaused,
    describePause: () => this.#describe(),
    reclaim: () => this.#reclaim(),
  };

  async measure(): Promise<Use> {
    const own = await this.#parts.measure();
    const use = this.#memory()?.account(own) ?? own;
    this.#usedMiB = use.memoryMiB;
    return use;
  }

  /** Completes a pause, undoes a resume, or ends a snapshot's freeze, wherever a crash came. */
  async adopt(): Promise<void> {
    const usedBeforeMiB = readMark(this.#parts.mark);
    this.#memory()?.adopt();
    if (usedBeforeMiB === null || !(await this.#parts.freeze().then(() => true, ignore))) {
      return this.#letRun();
    }
    this.#isPaused = true;
    this.#usedBeforeMiB = usedBeforeMiB;
    void this.#begin((signal) => this.#empty(signal));
    await this.measure();
  }

  /** For work that freezes it too, and must leave a paused one frozen. */
  whileSteady<A>(task: (isPaused: boolean) => Promise<A>): Promise<A> {
    return this.#freezes.take(() => task(this.#isPaused));
  }

  /** Resolves when nothing works on its memory. */
  stopWork(): Promise<void> {
    this.#work.stopper.abort();
    return this.#work.done;
  }

  async #pause(): Promise<void> {
    if (this.#isPaused) return;
    const hurried = new Promise<void>((resolve) => (this.#hurry = resolve));
    await this.#freezes.take(async () => {
      this.#usedBeforeMiB = (await this.measure()).memoryMiB;
      try {
        await writeFile(this.#parts.mark, `${markVersion} ${this.#usedBeforeMiB}`, { mode: 0o600 });
        await this.#parts.freeze();
      } catch (error) {
        await this.#letRun().catch(ignore);
        throw error;
      }
      this.#isPaused = true;
    });
    await Promise.race([this.#begin((signal) => this.#empty(signal)), hurried]);
  }

  async #empty(signal: AbortSignal): Promise<void> {
    const memory = this.#parts.memory();
    if (typeof memory === "string") return void (this.#reason = memory);
    this.#reason = "its memory is still being reclaimed";
    try {
      await memory.empty(signal);
      await this.measure();
      if (!signal.aborted) this.#reason = memory.explainRest();
    } catch (error) {
      this.#reason = `its memory could not be reclaimed: ${messageOf(error)}`;
    }
  }

  async #resume(): Promise<void> {
    if (!this.#isPaused) return;
    await this.stopWork();
    await this.#freezes.take(async () => {
      await this.#letRun().catch(async (error: unknown) => {
        await this.#parts.freeze().catch(ignore);
        throw error;
      });
      this.#isPaused = false;
    });
    void this.#begin(async (signal) => this.#memory()?.prefetch(signal));
  }

  async #letRun(): Promise<void> {
    this.#memory()?.forbidSwap();
    await this.#parts.thaw();
    await rm(this.#parts.mark, { force: true });
  }

  async #reclaim(): Promise<void> {
    if (this.#isPaused) return;
    const done = this.#begin(async (signal) => this.#memory()?.dropCache(signal));
    await within(reclaimPatienceMs, done);
  }

  #describe(): PauseInfo | null {
    if (!this.#isPaused) return null;
    const freedMiB = rounded(Math.max(0, this.#usedBeforeMiB - this.#usedMiB));
    return { freedMiB, residentMiB: rounded(this.#usedMiB), reason: this.#reason };
  }

  /** Ends the work before it. */
  #begin(task: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const stopper = new AbortController();
    const done = this.stopWork().then(() => task(stopper.signal));
    this.#work = { done: done.catch(ignore), stopper };
    return this.#work.done;
  }

  #memory(): CgroupMemory | null {
    const memory = this.#parts.memory();
    return typeof memory === "string" ? null : memory;
  }
}
