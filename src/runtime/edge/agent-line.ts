/** The edge's hold on one agent: it connects again after a break, and notices silence. */
import { openSession } from "../agent/open.ts";
import { AgentGone, type AgentSession, type Launch } from "../agent/session.ts";
import type { Instance } from "../backends/driver.ts";
import { ignore, Turns } from "../promises.ts";

// Counted in beats, not in time, so that a daemon that stood still does not blame its agents.
const maxSilentBeats = 6;
const maxBreaksInARow = 3;

export const beatMs = 5000;

export class AgentLine {
  private readonly instance: Instance;
  private readonly onGone: () => void;
  private readonly starts = new Turns();
  /** Null once the agent is gone for good. */
  private session: Promise<AgentSession | null>;
  private current: AgentSession | null = null;
  private isClosed = false;
  private lastNumber = 0;
  private waiting = 0;
  private silentBeats = 0;
  private breaks = 0;

  /** `onGone` is called at most once, and never after `close`. */
  constructor(instance: Instance, onGone: () => void) {
    this.instance = instance;
    this.onGone = onGone;
    this.session = this.connect();
  }

  /** Repeats the task after a break. Fails with `AgentGone` only when the line is closed. */
  async use<A>(task: (session: AgentSession) => Promise<A>): Promise<A> {
    this.waiting++;
    try {
      for (;;) {
        const session = await this.session;
        if (session === null || this.isClosed) throw new AgentGone("the agent is gone");
        try {
          return await task(session);
        } catch (error) {
          if (!(error instanceof AgentGone)) throw error;
          await session.closed;
        }
      }
    } finally {
      this.waiting--;
    }
  }

  /** Gives the program its number, and starts it unless `claim` says false; then returns null. */
  async start(launch: Launch, claim: (number: number) => Promise<boolean>): Promise<number | null> {
    const { started } = await this.starts.take(async () => {
      await this.session;
      const number = ++this.lastNumber;
      if (!(await claim(number))) return { started: null };
      // The next one need not wait for the answer, only for this to be sent.
      return { started: this.use((session) => session.start(number, launch)).then(() => number) };
    });
    return started;
  }

  /** Call it every `beatMs`. An agent that nobody waits for is left in peace. */
  checkPulse(): void {
    this.breaks = 0;
    if (this.current === null || (this.waiting === 0 && this.silentBeats === 0)) return;
    if (this.silentBeats >= maxSilentBeats) return this.giveUp();
    if (this.silentBeats++ > 0) return;
    this.use((session) => session.ping()).then(() => (this.silentBeats = 0), ignore);
  }

  close(): void {
    this.isClosed = true;
    this.current?.close();
    this.current = null;
  }

  giveUp(): void {
    if (this.isClosed) return;
    this.close();
    this.onGone();
  }

  private async connect(): Promise<AgentSession | null> {
    const session = await this.instance.connect().then(openSession).catch(ignore);
    if (session === undefined || this.isClosed) {
      session?.close();
      this.giveUp();
      return null;
    }
    this.current = session;
    this.lastNumber = Math.max(this.lastNumber, session.greeting.highestNumber);
    void session.closed.then(() => {
      this.current = null;
      if (++this.breaks > maxBreaksInARow) this.giveUp();
      this.session = this.isClosed ? Promise.resolve(null) : this.connect();
    });
    return session;
  }
}
