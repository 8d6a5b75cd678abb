/** The edge's hold on one agent: it connects again after a break, and notices silence. */
import { openSession } from "../agent/open.ts";
import { AgentGone, type AgentSession, type Launch } from "../agent/session.ts";
import type { Instance } from "../backends/driver.ts";
import { deferred, type Deferred, ignore, Turns } from "../promises.ts";

// Counted in beats, not in time, so that a daemon that stood still does not blame its agents.
const maxSilentBeats = 6;
const maxBreaksInARow = 3;
const acknowledgeWithinMs = 20;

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
  private excuses = 0;
  private readonly unacknowledged: number[] = [];
  private acknowledgeTimer: NodeJS.Timeout | undefined;
  /** Set while the sandbox is paused. */
  private suspension: Deferred<void> | null = null;

  /** `onGone` is called at most once, and never after `close`. */
  constructor(instance: Instance, onGone: () => void, isSuspended = false) {
    this.instance = instance;
    this.onGone = onGone;
    if (isSuspended) this.suspension = deferred();
    this.session = this.connect();
  }

  /** Repeats the task after a break. Fails with `AgentGone` only when the line is closed. */
  async use<A>(task: (session: AgentSession) => Promise<A>): Promise<A> {
    if (this.unacknowledged.length > 0) this.acknowledgeAll();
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

  /** As `use`, but gives null rather than wait for a pause to end. */
  async useUnlessSuspended<A>(task: (session: AgentSession) => Promise<A>): Promise<A | null> {
    if (this.suspension !== null) return null;
    return this.use((session) =>
      task(session).catch((error: unknown) => {
        if (this.suspension === null) throw error;
        return null;
      }),
    );
  }

  /**
   * Frees a result ahead of the next request, or soon. So it delays no answer to a client, and a
   * call's agent, which is about to go, is not woken for it.
   */
  acknowledgeSoon(number: number): void {
    if (this.isClosed || this.unacknowledged.push(number) > 1) return;
    this.acknowledgeTimer = setTimeout(() => this.acknowledgeAll(), acknowledgeWithinMs);
  }

  /**
   * Gives the program its number, and starts it unless `claim` says false; then returns null.
   * `willCollect` is as for a session.
   */
  async start(
    launch: Launch,
    claim: (number: number) => Promise<boolean>,
    { hearPid, willCollect }: { hearPid?: (pid: number) => void; willCollect?: boolean } = {},
  ): Promise<number | null> {
    const { started } = await this.starts.take(async () => {
      await this.session;
      const number = ++this.lastNumber;
      if (!(await claim(number))) return { started: null };
      // The next one need not wait for the answer, only for this to be sent.
      const started = this.use((session) => session.start(number, launch, willCollect)).then(
        (description) => {
          if (description !== null) hearPid?.(description.pid);
          return number;
        },
      );
      return { started };
    });
    return started;
  }

  /** Call it every `beatMs`. An agent that nobody waits for is left in peace. */
  checkPulse(): void {
    this.breaks = 0;
    if (this.excuses > 0) this.silentBeats = 0;
    if (this.current === null || (this.waiting === 0 && this.silentBeats === 0)) return;
    if (this.silentBeats >= maxSilentBeats) return this.giveUp();
    if (this.silentBeats++ > 0) return this.instance.prod?.();
    this.use((session) => session.ping()).then(() => (this.silentBeats = 0), ignore);
  }

  /** The agent may stand still while `work` is done. */
  async excusing<A>(work: () => Promise<A>): Promise<A> {
    this.excuses++;
    return work().finally(() => this.excuses--);
  }

  /**
   * Hangs up for a pause. What was under way is repeated after `resume`, as after any break.
   * A container shares the host's clock, so its agent must be told to hold its own.
   */
  async suspend(holdsClock = false): Promise<void> {
    if (holdsClock) await this.use((session) => session.holdClock());
    // Or the pause would hold on to results that are no longer needed.
    else if (this.unacknowledged.length > 0) await this.use((session) => session.ping());
    const session = await this.session;
    // A pause would wipe out what tells how it died.
    if (session === null || this.isClosed) throw new AgentGone("the agent is gone");
    this.suspension = deferred();
    this.breaks = 0;
    session.close();
    await session.closed;
  }

  resume(): void {
    this.silentBeats = this.breaks = 0;
    this.suspension?.resolve();
    this.suspension = null;
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.acknowledgeTimer);
    this.resume();
    this.current?.close();
    this.current = null;
  }

  giveUp(): void {
    if (this.isClosed) return;
    this.close();
    this.onGone();
  }

  private acknowledgeAll(): void {
    clearTimeout(this.acknowledgeTimer);
    for (const number of this.unacknowledged.splice(0)) {
      this.use((session) => session.acknowledge(number)).catch(ignore);
    }
  }

  private async connect(): Promise<AgentSession | null> {
    while (this.suspension !== null) await this.suspension.promise;
    if (this.isClosed) return null;
    const session = await this.instance.connect().then(openSession).catch(ignore);
    if (this.suspension !== null) {
      session?.close();
      return this.connect();
    }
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
