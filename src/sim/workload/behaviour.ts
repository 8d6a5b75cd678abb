/** Draws one rollout's script: setup, the agent's loop with its memory bursts, then the test. */
import { type Random, uniform } from "../../core/support/random.ts";
import { Sampler } from "../scenario/distribution.ts";
import type { JobClass } from "../scenario/workload.ts";
import { addSegment, type Rollout } from "./rollout.ts";

const longestPhaseShare = 0.25;
// The published example grows from a quarter of its memory to all of it during setup.
const setupMemoryShare = 0.6;

export class Behaviour {
  private readonly phases: JobClass["phases"];
  private readonly lifetimeMs: Sampler;
  private readonly setupMs: Sampler;
  private readonly testMs: Sampler;
  private readonly cpuMean: Sampler;
  private readonly cpuPeak: Sampler;
  private readonly memoryMean: Sampler;
  private readonly memoryPeak: Sampler;

  constructor({ lifetime, phases, use }: JobClass) {
    this.phases = phases;
    this.lifetimeMs = new Sampler(lifetime);
    this.setupMs = new Sampler(phases.setup);
    this.testMs = new Sampler(phases.test);
    this.cpuMean = new Sampler(use.cpuMean);
    this.cpuPeak = new Sampler(use.cpuPeak);
    this.memoryMean = new Sampler(use.memoryMean);
    this.memoryPeak = new Sampler(use.memoryPeak);
  }

  /** Levels are chosen so that the script's mean use is the drawn mean. */
  write(script: Rollout, random: Random): void {
    const { spec } = script;
    const { toolShare, burstyShare, burstTimeShare } = this.phases;
    const lifeMs = this.lifetimeMs.at(uniform(random));
    const setupMs = Math.min(this.setupMs.at(uniform(random)), longestPhaseShare * lifeMs);
    const testMs = Math.min(this.testMs.at(uniform(random)), longestPhaseShare * lifeMs);
    const bursts = uniform(random) < burstyShare ? this.phases.bursts : 0;
    const burstsMs = bursts > 0 ? burstTimeShare * (lifeMs - setupMs - testMs) : 0;
    const busyMs = setupMs + testMs + burstsMs;
    const loopMs = lifeMs - busyMs;

    const cpuRank = uniform(random);
    const meanCpu = spec.cpuMilli * Math.min(1, this.cpuMean.at(cpuRank));
    const peakCpu = spec.cpuMilli * Math.min(1, this.cpuPeak.at(cpuRank));
    const memoryRank = uniform(random);
    const meanMiB = spec.memoryMiB * Math.min(1, this.memoryMean.at(memoryRank));
    const peakMiB = Math.max(meanMiB, spec.memoryMiB * Math.min(1, this.memoryPeak.at(memoryRank)));
    if (busyMs === 0) return addSegment(script, lifeMs, meanCpu, meanMiB, toolShare);

    // The busy phases take at most half of the rollout's CPU time.
    const busyCpu = Math.max(meanCpu, Math.min(peakCpu, (meanCpu * lifeMs) / 2 / busyMs));
    const loopCpu = (meanCpu * lifeMs - busyCpu * busyMs) / loopMs;
    // A rollout without bursts has its peak in the test.
    const peakMs = bursts > 0 ? burstsMs : testMs;
    const levelMs = lifeMs - peakMs - (1 - setupMemoryShare) * setupMs;
    const fittedMiB = (meanMiB * lifeMs - peakMiB * peakMs) / levelMs;
    const levelMiB = Math.min(peakMiB, Math.max(meanMiB / 4, fittedMiB));

    addSegment(script, setupMs, busyCpu, setupMemoryShare * levelMiB, 1);
    let carriedMs = bursts > 0 ? 0 : loopMs;
    for (let burst = 0; burst < bursts; burst++) {
      const beforeMs = (uniform(random) * loopMs) / bursts;
      addSegment(script, carriedMs + beforeMs, loopCpu, levelMiB, toolShare);
      addSegment(script, burstsMs / bursts, busyCpu, peakMiB, 1);
      carriedMs = loopMs / bursts - beforeMs;
    }
    addSegment(script, carriedMs, loopCpu, levelMiB, toolShare);
    addSegment(script, testMs, busyCpu, bursts > 0 ? levelMiB : peakMiB, 1);
  }
}
