/**
 * The event loop. Each node keeps its own sandboxes' timers, so the heap here holds only one entry
 * for each node, placer and job. Messages travel in pipes of constant delay, which need no heap.
 */
import {
  clearDeadline,
  earliestMs,
  makeDeadlines,
  setDeadline,
} from "../../core/support/deadlines.ts";
import { makeFifo, popFront, pushBack } from "../../core/support/fifo.ts";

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
  /** In step with the slots of `messages`. */
  private timesMs = new Float64Array(this.messages.items.length);

  constructor(engine: Engine<Message>, delayMs: number) {
    this.engine = engine;
    this.delayMs = delayMs;
  }

  send(message: Message): void {
    const { messages } = this;
    if (messages.size === this.timesMs.length) {
      const larger = new Float64Array(2 * messages.size);
      larger.set(this.timesMs.subarray(messages.head));
      larger.set(this.timesMs.subarray(0, messages.head), messages.size - messages.head);
      this.timesMs = larger;
    }
    pushBack(messages, message);
    const atMs = this.engine.nowMs + this.delayMs;
    this.timesMs[(messages.head + messages.size - 1) & (this.timesMs.length - 1)] = atMs;
    if (messages.size === 1) this.nextAtMs = atMs;
  }

  take(): Message {
    const { messages } = this;
    const message = popFront(messages);
    this.nextAtMs = messages.size > 0 ? this.timesMs[messages.head]! : Infinity;
    return message;
  }
}

export class Engine<Message = unknown> {
  nowMs = 0;
  events = 0;
  isStopped = false;
  deliver: (message: Message) => void = () => undefined;
  private readonly pipes: Pipe<Message>[] = [];
  private readonly actors = makeDeadlines<Actor>();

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
   * Runs all events up to and at `limitMs`, messages before timers. Returns false if it stopped
   * early because `events` reached `eventLimit`.
   */
  runThrough(limitMs: number, eventLimit: number): boolean {
    const { pipes, actors } = this;
    for (; !this.isStopped; this.events++) {
      if (this.events >= eventLimit) return false;
      let atMs = earliestMs(actors);
      let first: Pipe<Message> | null = null;
      for (let index = 0; index < pipes.length; index++) {
        const pipe = pipes[index]!;
        if (pipe.nextAtMs > atMs) continue;
        atMs = pipe.nextAtMs;
        first = pipe;
      }
      if (atMs > limitMs || atMs === Infinity) break;
      this.nowMs = atMs;
      if (first === null) actors.items[0]!.fire();
      else this.deliver(first.take());
    }
    return true;
  }
}

/** What a model needs of the engine. */
export type Clock = Pick<Engine, "nowMs" | "schedule" | "at">;
