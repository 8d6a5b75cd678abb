/**
 * The event loop. Sandboxes' timers are in the calendar, so the heap here holds only one entry for
 * each node, placer and job. Messages travel in pipes of constant delay, which need no heap.
 */
import {
  clearDeadline,
  earliestMs,
  makeDeadlines,
  setDeadline,
} from "../../core/support/deadlines.ts";
import { makeFifo, popFront, pushBack } from "../../core/support/fifo.ts";
import { Calendar } from "./calendar.ts";
import { Ring } from "./ring.ts";

export interface Actor {
  heapIndex: number;
  /** Must schedule the actor again, if only for `Infinity`. */
  fire(): void;
}

/** To whole microseconds, so that 0.1 s + 0.2 s meets an arrival at 0.3 s. */
export function snap(ms: number): number {
  return Math.round(ms * 1000) / 1000;
}

export class Pipe<Message> {
  nextAtMs = Infinity;
  readonly delayMs: number;
  private readonly engine: Engine<Message>;
  private readonly messages = makeFifo<Message>();
  private readonly timesMs = new Ring(1);

  constructor(engine: Engine<Message>, delayMs: number) {
    this.engine = engine;
    this.delayMs = delayMs;
  }

  send(message: Message): void {
    const atMs = this.engine.nowMs + this.delayMs;
    pushBack(this.messages, message);
    this.timesMs.set(this.timesMs.push(), 0, atMs);
    if (this.messages.size === 1) this.nextAtMs = atMs;
  }

  take(): Message {
    const { messages, timesMs } = this;
    const message = popFront(messages);
    if (messages.size > 0) timesMs.first++;
    else timesMs.first = timesMs.end = 0;
    this.nextAtMs = messages.size > 0 ? timesMs.get(timesMs.first, 0) : Infinity;
    return message;
  }
}

export class Engine<Message = unknown> {
  // Starting as a reference keeps the time in one box, not in a new one for each call that takes it.
  nowMs: number = undefined as never;
  events = 0;
  isStopped = false;
  deliver: (message: Message) => void = () => undefined;
  onTimer: (payload: number) => void = () => undefined;
  readonly calendar = new Calendar();
  private readonly pipes: Pipe<Message>[] = [];
  private readonly actors = makeDeadlines<Actor>();

  constructor() {
    this.nowMs = 0;
  }

  pipe(delayMs: number): Pipe<Message> {
    let pipe = this.pipes.find((it) => it.delayMs === delayMs);
    if (pipe === undefined) this.pipes.push((pipe = new Pipe(this, delayMs)));
    return pipe;
  }

  schedule(actor: Actor, atMs: number): void {
    if (atMs === Infinity) clearDeadline(this.actors, actor);
    else setDeadline(this.actors, actor, Math.max(atMs, this.nowMs));
  }

  /** For rare events: it allocates. */
  at(atMs: number, action: () => void): void {
    const actor: Actor = {
      heapIndex: -1,
      fire: () => {
        this.schedule(actor, Infinity);
        action();
      },
    };
    this.schedule(actor, atMs);
  }

  /**
   * Runs all events up to and at `limitMs`, messages first and actors last. Returns false if it stopped
   * early because `events` reached `eventLimit`.
   */
  runThrough(limitMs: number, eventLimit: number): boolean {
    const { pipes, actors, calendar } = this;
    for (; !this.isStopped; this.events++) {
      if (this.events >= eventLimit) return false;
      let atMs = Math.min(earliestMs(actors), calendar.nextAtMs);
      let first: Pipe<Message> | null = null;
      for (let index = 0; index < pipes.length; index++) {
        const pipe = pipes[index]!;
        if (pipe.nextAtMs > atMs) continue;
        atMs = pipe.nextAtMs;
        first = pipe;
      }
      if (atMs > limitMs || atMs === Infinity) break;
      // A bucket of the calendar may have begun before the time that opens it.
      if (atMs > this.nowMs) this.nowMs = atMs;
      if (first !== null) this.deliver(first.take());
      else if (atMs < calendar.nextAtMs) actors.items[0]!.fire();
      else {
        const payload = calendar.pop();
        if (payload >= 0) this.onTimer(payload);
        else this.events--;
      }
    }
    return true;
  }
}

/** What a model needs of the engine. */
export type Clock = Pick<Engine, "nowMs" | "schedule" | "at">;
