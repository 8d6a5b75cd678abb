/** When each job's trainer is preempted, and for how long. */
import { makeRandom, uniform } from "../../core/support/random.ts";
import { Sampler } from "../scenario/distribution.ts";
import type { Scenario } from "../scenario/load.ts";
import type { Job } from "./rollout.ts";

/** A job that is preempted sooner than any rollout can end would otherwise run for ever. */
export const maxVainRestarts = 100;

export class Preemptions {
  private readonly scenario: Scenario;
  private readonly awayFor: Sampler;

  constructor(scenario: Scenario) {
    this.scenario = scenario;
    this.awayFor = new Sampler(scenario.trainers.awayFor);
  }

  strike(job: Job): boolean {
    return this.scenario.trainers.preemptEvery !== undefined && job.name !== "";
  }

  drawRunMs(job: Job): number {
    return -this.scenario.trainers.preemptEvery! * Math.log(1 - this.draw(job));
  }

  drawAwayMs(job: Job): number {
    return this.awayFor.at(this.draw(job));
  }

  private draw(job: Job): number {
    return uniform((job.random ??= makeRandom(this.scenario.seed + 1, job.stream)));
  }
}
