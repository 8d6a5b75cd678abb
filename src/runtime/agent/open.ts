/** The edge's side of a session with the agent in a sandbox. */
import { Connection } from "./connection.ts";
import { OutputGatherer } from "./kept-output.ts";
import {
  type AgentChannel,
  type AgentEnd,
  AgentGone,
  type AgentResult,
  type AgentSession,
  type Description,
  type Launch,
  type Offsets,
  type OutputPage,
} from "./session.ts";
import * as wire from "./wire.ts";

const GREETING_TIMEOUT_MS = 30_000;
const START: Offsets = { stdout: 0, stderr: 0 };
// Made once, as every call's session ends with it, and a stack trace is dear.
const closedByEdge = new AgentGone("the session was closed");

type Outputs = Omit<AgentResult, "end">;

class Session implements AgentSession {
  readonly greeting: AgentSession["greeting"];
  readonly closed: Promise<void>;
  private readonly connection: Connection;
  /** Results that were asked for along with their start. */
  private readonly awaited = new Map<number, Promise<wire.Page>>();

  constructor(connection: Connection, greeting: AgentSession["greeting"]) {
    this.connection = connection;
    this.greeting = greeting;
    this.closed = connection.closed;
  }

  async start(number: number, launch: Launch, willCollect = false): Promise<Description | null> {
    const request = wire.encodeLaunch(launch);
    const started = this.connection.ask(
      wire.requestTypes.start,
      number,
      request,
      wire.decodeDescription,
    );
    if (willCollect) {
      const result = this.readPage(number, "collect", START, 0);
      this.awaited.set(number, result);
      // After a refusal there is no such command, and nobody collects.
      result.catch(() => this.awaited.delete(number));
    }
    return started;
  }

  async describe(number: number): Promise<Description | null> {
    return this.connection.ask(wire.requestTypes.describe, number, [], wire.decodeDescription);
  }

  async letGo(number: number): Promise<void> {
    await this.order("letGo", number, []);
  }

  async collect(number: number): Promise<AgentResult> {
    const awaited = this.awaited.get(number);
    this.awaited.delete(number);
    const first = await (awaited ?? this.readPage(number, "collect", START, 0));
    const end = this.distrusting((): AgentEnd => {
      wire.demand(first.end !== null, "a result without an end");
      return first.end;
    });
    return { end, ...(await this.gather(number, first)) };
  }

  async peek(number: number): Promise<Outputs> {
    return this.gather(number, await this.readPage(number, "peek", START, 0));
  }

  async acknowledge(number: number): Promise<void> {
    await this.order("acknowledge", number, []);
  }

  async read(number: number, from: Offsets, waitMs: number): Promise<OutputPage> {
    const { stdout, stderr, end } = await this.readPage(number, "follow", from, waitMs);
    const isLast = [stdout, stderr].every((it) => it.offset + it.bytes.length >= it.totalBytes);
    return {
      stdout: { offset: stdout.offset, bytes: stdout.bytes },
      stderr: { offset: stderr.offset, bytes: stderr.bytes },
      end: isLast ? end : null,
    };
  }

  async write(
    number: number,
    offset: number | null,
    bytes: Uint8Array,
    closes: boolean,
  ): Promise<void> {
    await this.order("write", number, [wire.encodeWrite(offset, closes), bytes]);
  }

  async resize(number: number, cols: number, rows: number): Promise<void> {
    await this.order("resize", number, [wire.words(...wire.encodeSize(cols, rows))]);
  }

  async signal(number: number, signal: number): Promise<void> {
    await this.order("signal", number, [wire.words(wire.checked("signal", signal, 64))]);
  }

  async ping(): Promise<void> {
    await this.order("ping", 0, []);
  }

  async holdClock(): Promise<void> {
    await this.order("holdClock", 0, []);
  }

  close(): void {
    this.connection.end(closedByEdge);
  }

  private order(
    type: keyof typeof wire.requestTypes,
    number: number,
    body: readonly Uint8Array[],
  ): Promise<void> {
    return this.connection.ask(wire.requestTypes[type], number, body, wire.decodeNothing);
  }

  private readPage(
    number: number,
    mode: wire.ReadMode,
    from: Offsets,
    waitMs: number,
  ): Promise<wire.Page> {
    const request = [wire.encodeRead(mode, from, waitMs)];
    const decode = (body: Buffer): wire.Page => wire.decodePage(body, from);
    return this.connection.ask(wire.requestTypes.read, number, request, decode);
  }

  /** Large outputs come in pages, so that the agent never holds a second copy. */
  private async gather(number: number, first: wire.Page): Promise<Outputs> {
    const stdout = this.distrusting(() => new OutputGatherer(first.headBytes, first.stdout));
    const stderr = this.distrusting(() => new OutputGatherer(first.headBytes, first.stderr));
    while (!stdout.isComplete || !stderr.isComplete) {
      const from = { stdout: stdout.offset, stderr: stderr.offset };
      const page = await this.readPage(number, "peek", from, 0);
      this.distrusting(() => {
        stdout.add(page.stdout);
        stderr.add(page.stderr);
      });
    }
    return { stdout: stdout.finish(), stderr: stderr.finish(), hits: first.hits };
  }

  /** Ends the session if the step finds that the agent lied. */
  private distrusting<A>(step: () => A): A {
    try {
      return step();
    } catch (error) {
      if (error instanceof AgentGone) this.connection.end(error);
      throw error;
    }
  }
}

/** Takes over the channel, and destroys its stream when the session ends or fails to open. */
export async function openSession(channel: AgentChannel): Promise<AgentSession> {
  const connection = new Connection(channel);
  const timer = setTimeout(() => {
    connection.end(new AgentGone(`the agent sent no greeting in ${GREETING_TIMEOUT_MS / 1000} s`));
  }, GREETING_TIMEOUT_MS);
  try {
    return new Session(connection, await connection.greet(wire.decodeGreeting));
  } finally {
    clearTimeout(timer);
  }
}
