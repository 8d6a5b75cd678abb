/** Measures one backend as its clients see it, and takes off what the model adds by itself. */
import { mean, median } from "simple-statistics";
import type { CommandResult, CreateOptions, Sandbox } from "../../sdk/index.ts";
import { inputOf, player, playerImage } from "../live/player.ts";
import { readMemoryMiB } from "../live/site.ts";
import { asDuration, asQuantiles, type Probe, rest, sample, timed } from "./probe.ts";

export type Measured = Record<string, unknown>;

export interface Subject {
  readonly backend: "container" | "microvm" | "vm";
  /** A full VM's own. Others run the player. */
  readonly image?: string | undefined;
}

const shapes = {
  container: { memoryMiB: 128, burst: 60 },
  microvm: { memoryMiB: 256, burst: 8 },
  vm: { memoryMiB: 1024, burst: 2 },
};
const heldMiB = 32;
/** Create, offer, admit, bind, bound and commit. */
const hopsOfStart = 6;
/** Past this a pause is taken to free nothing, as without swap. */
const keptShare = 0.9;

export function succeeded(result: CommandResult): CommandResult {
  if (result.exitCode === 0) return result;
  throw new Error(`a probe ended as ${result.outcome}: ${result.stderr.trim()}`);
}

class Prober {
  private readonly probe: Probe;
  private readonly subject: Subject;

  constructor(probe: Probe, subject: Subject) {
    this.probe = probe;
    this.subject = subject;
  }

  create(): Promise<Sandbox> {
    const { dsec, labels, signal } = this.probe;
    const { backend, image = playerImage } = this.subject;
    const size: Partial<CreateOptions> = image === playerImage ? { cpu: 0.5, diskMiB: 8 } : {};
    return dsec.create({
      image,
      backend,
      memoryMiB: shapes[backend].memoryMiB,
      ...size,
      labels,
      signal,
    });
  }

  /** Only the player can hold memory. */
  async exec(box: Sandbox, memoryMiB = 0): Promise<void> {
    const stdin = inputOf([{ durationMs: 0, cpuMilli: 0, memoryMiB, toolShare: 1 }]);
    const isPlayer = this.subject.image === undefined;
    succeeded(await box.run(isPlayer ? [player] : ["true"], { stdin, signal: this.probe.signal }));
  }

  async alone(): Promise<Record<"start" | "exec" | "stop", number>> {
    const [start, box] = await timed(() => this.create());
    await this.exec(box);
    await rest(this.probe);
    const [exec] = await timed(() => this.exec(box));
    const [stop] = await timed(() => box.remove());
    return { start, exec, stop };
  }

  /** The time that each of many takes. A start brings its first command with it. */
  async together(): Promise<Record<"start" | "stop", number>> {
    const { burst } = shapes[this.subject.backend];
    const begin = (): Promise<Sandbox> => this.create().then((it) => this.exec(it).then(() => it));
    const [start, boxes] = await timed(() => Promise.all(Array.from({ length: burst }, begin)));
    const [stop] = await timed(() => Promise.all(boxes.map((it) => it.remove())));
    return { start: start / burst, stop: stop / burst };
  }

  /** With no memory to move, which the model adds. */
  async pauses(hopMs: number): Promise<Measured> {
    const { probe } = this;
    await using box = await this.create();
    await this.exec(box);
    const times = await sample(probe, 0.1, async () => {
      const [pause] = await timed(() => box.pause());
      await rest(probe);
      return { pause, resume: (await timed(() => box.resume()))[0] };
    });
    const typical = (of: "pause" | "resume"): string =>
      asDuration(median(times.map((it) => it[of])) - 2 * hopMs);
    await this.exec(box, heldMiB);
    const { pause: left } = await box.pause();
    const share = left?.residentMiB ? left.residentMiB / (left.residentMiB + left.freedMiB) : 0;
    const kept =
      share > keptShare
        ? { pausedShare: 1, coldShare: 0 }
        : { pausedShare: Number(share.toFixed(2)) };
    return { pause: typical("pause"), resume: typical("resume"), ...kept };
  }

  async overhead(): Promise<string> {
    const { probe, subject } = this;
    const count = Math.ceil(shapes[subject.backend].burst / 3);
    const settled = (): Promise<number> =>
      rest(probe, probe.reportLagMs).then(() => readMemoryMiB(probe.dsec));
    const beforeMiB = await settled();
    const boxes = await Promise.all(Array.from({ length: count }, () => this.create()));
    await Promise.all(boxes.map((it) => this.exec(it, heldMiB)));
    const eachMiB = ((await settled()) - beforeMiB) / count;
    await Promise.all(boxes.map((it) => it.remove()));
    return `${Math.max(0, Math.round(eachMiB - (subject.image === undefined ? heldMiB : 0)))}MiB`;
  }
}

function perSecond(eachMs: number): number {
  return Number((1000 / eachMs).toPrecision(3));
}

export async function measureBackend(
  probe: Probe,
  subject: Subject,
  hopMs: number,
): Promise<Measured> {
  const prober = new Prober(probe, subject);
  const { nodes } = await probe.dsec.nodes.list();
  const width = nodes.filter(({ state }) => state === "ready").length;
  // The first may have to make a template.
  await prober.alone();
  const bursts = await sample(probe, 0.3, () => prober.together());
  const turnMs = (of: "start" | "stop"): number => width * median(bursts.map((it) => it[of]));
  const singles = await sample(probe, 1, () => prober.alone());
  const timesMs = (of: "start" | "exec" | "stop"): number[] => singles.map((it) => it[of]);
  return {
    start: asQuantiles(timesMs("start"), hopsOfStart * hopMs),
    startsPerSecond: perSecond(turnMs("start")),
    exec: asDuration(mean(timesMs("exec"))),
    stop: asDuration(median(timesMs("stop"))),
    stopsPerSecond: perSecond(turnMs("stop")),
    ...(await prober.pauses(hopMs)),
    overhead: await prober.overhead(),
  };
}

/** All of a call but its own work counts as its start, since its client sees no more. */
export async function measureCalls(probe: Probe, hopMs: number): Promise<Measured> {
  const { dsec, labels, signal } = probe;
  const call = async (): Promise<number> => {
    const request = { image: playerImage, argv: [player], memoryMiB: 64, labels, signal };
    const [ms, result] = await timed(() => dsec.call(request));
    return ms - succeeded(result).durationMs;
  };
  const coldMs = await call();
  const hopsMs = hopsOfStart * hopMs;
  const warmStart = asQuantiles(await sample(probe, 0.3, call), hopsMs);
  return { start: asDuration(coldMs - hopsMs), warmStart, stop: "0ms" };
}
