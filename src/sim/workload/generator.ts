/** Makes jobs from a scenario's job classes. */
import {
  integerBelow,
  makeRandom,
  mix,
  type Random,
  reseed,
  uniform,
} from "../../core/support/random.ts";
import { goldenRatioStep, samplerOf, type Spread } from "../scenario/distribution.ts";
import type { Scenario } from "../scenario/load.ts";
import { type JobClass, maxJobSize } from "../scenario/workload.ts";
import { Behaviour } from "./behaviour.ts";
import type { JobPlan, JobStream } from "./job-loop.ts";
import type { Model } from "./resample.ts";
import { Job, makeLayer, setScript, type SimLayer, type SimSpec } from "./rollout.ts";
import { startTimesMs } from "./start-times.ts";

const layerKinds = ["base", "workspace", "toolkit"] as const;
const keysPerKind = 1_000_000;

function requestOf(spec: SimSpec): Partial<SimSpec> {
  const { cpuMilli, memoryMiB, diskMiB, gpuMilli, image, layers } = spec;
  return { cpuMilli, memoryMiB, diskMiB, gpuMilli, image, layers };
}

class JobMaker implements JobStream {
  readonly startsMs: Iterator<number, void>;
  private readonly scenario: Scenario;
  private readonly kind: JobClass;
  private readonly ordinal: number;
  private readonly models: readonly Model[] | undefined;
  private readonly behaviour: Behaviour;
  private readonly layers = new Map<number, SimLayer>();
  private readonly firstSizeRank: number;
  private readonly rolloutRandom = makeRandom(0, 0);

  constructor(scenario: Scenario, kind: JobClass, ordinal: number, models?: readonly Model[]) {
    const random = makeRandom(scenario.seed, mix(ordinal, -1));
    this.scenario = scenario;
    this.kind = kind;
    this.ordinal = ordinal;
    this.models = models;
    this.behaviour = new Behaviour(kind);
    this.firstSizeRank = uniform(random);
    this.startsMs = startTimesMs({ ...scenario.workload.generator, ...kind }, random);
  }

  /** For the progress bar. */
  get expectedSandboxes(): number {
    const ranks = Array.from({ length: 1000 }, (_, at) => (at + 0.5) / 1000);
    const meanSize = ranks.reduce((sum, rank) => sum + this.sizeAt(rank), 0) / ranks.length;
    return meanSize * this.kind.count * this.scenario.workload.generator.repeat;
  }

  plan(index: number): JobPlan {
    const { kind, scenario, models } = this;
    const stream = mix(mix(this.ordinal, 1), index);
    const random = makeRandom(scenario.seed, stream);
    const isStratified = scenario.workload.generator.sampling === "stratified";
    const rank = isStratified
      ? (this.firstSizeRank + index * goldenRatioStep) % 1
      : uniform(random);
    const size = this.sizeAt(rank);
    const base = this.specOf(`${kind.name}-${this.ordinal}-${index}`, random);
    const nextImage = this.imagesOf(base, random);
    const job = new Job(base.job, base.project, stream);
    job.files = kind.files ?? null;
    let spec = base;
    let usesLeft = 0;
    let model: Model;
    return {
      job,
      size,
      inFlight: Math.round(size * this.draw(kind.inFlight, uniform(random))),
      submitsPerSecond: kind.submitsPerSecond,
      group: kind.group,
      wholeGroups: kind.wholeGroups,
      fill: (rollout, member) => {
        rollout.stream = mix(stream, member);
        if (models !== undefined) {
          // A group is one prompt, so its rollouts share a row, and burst together.
          if (member % kind.group === 0) {
            model = models[integerBelow(random, models.length)]!;
            spec = { ...base, ...requestOf(model.spec) };
          }
          rollout.spec = spec;
          return setScript(rollout, model.script);
        }
        if (usesLeft-- <= 0) {
          spec = nextImage();
          usesLeft = Math.ceil(this.draw(kind.images.fanOut, uniform(random))) - 1;
        }
        rollout.spec = spec;
        this.behaviour.write(rollout, reseed(this.rolloutRandom, scenario.seed, rollout.stream));
      },
    };
  }

  private sizeAt(rank: number): number {
    const size = this.scenario.workload.generator.scale * this.draw(this.kind.size, rank);
    return Math.min(maxJobSize, Math.max(1, Math.round(size)));
  }

  private draw(spread: Spread, rank: number): number {
    return typeof spread === "number" ? spread : samplerOf(spread).at(rank);
  }

  private specOf(job: string, random: Random): SimSpec {
    const { kind } = this;
    const whole = (spread: Spread): number => Math.round(this.draw(spread, uniform(random)));
    const project = kind.projects[integerBelow(random, kind.projects.length)]!;
    return {
      backend: kind.backend,
      cpuMilli: whole(kind.cpu),
      memoryMiB: whole(kind.memory),
      diskMiB: whole(kind.disk),
      gpuMilli: whole(kind.gpus),
      project,
      user: project,
      job,
      priority: whole(kind.priority),
      qos: uniform(random) < kind.bestEffortShare ? "best-effort" : "latency-sensitive",
      image: "",
      layers: [],
      nodeLabels: kind.nodeLabels ?? null,
      cloudEligible: uniform(random) < kind.cloudEligibleShare,
      idleTtlMs: this.scenario.workload.idleTtl,
      ttlMs: this.scenario.workload.ttl,
    };
  }

  /** A job keeps to a few bases and one toolkit; each of its images has its own workspace. */
  private imagesOf(spec: SimSpec, random: Random): () => SimSpec {
    const { images } = this.kind;
    const firstBase = integerBelow(random, images.bases);
    const hasToolkit = images.toolkits > 0 && uniform(random) < images.toolkitShare;
    const toolkit = integerBelow(random, images.toolkits);
    return () => {
      if (images.bases === 0) return spec;
      const base = (firstBase + integerBelow(random, images.basesPerJob)) % images.bases;
      const layers = [this.layer(0, base, images.baseSize)];
      if (images.workspaces > 0 && uniform(random) < images.workspaceShare) {
        layers.push(this.layer(1, integerBelow(random, images.workspaces), images.workspaceSize));
      }
      const image = layers.at(-1)!.id;
      if (hasToolkit) layers.push(this.layer(2, toolkit, images.toolkitSize));
      return { ...spec, image, layers };
    };
  }

  private layer(kind: 0 | 1 | 2, index: number, sizeMiB: number): SimLayer {
    const key = (this.ordinal * layerKinds.length + kind) * keysPerKind + index;
    let layer = this.layers.get(key);
    if (layer === undefined) {
      const id = [layerKinds[kind], this.ordinal, index].join("-");
      this.layers.set(key, (layer = makeLayer(this.scenario.costs, key, id, sizeMiB)));
    }
    return layer;
  }
}

/** With `models`, each rollout's request, image and behaviour are those of one of them. */
export function generatedJobs(scenario: Scenario, models?: readonly Model[]): JobMaker[] {
  const { jobs } = scenario.workload.generator;
  return jobs.map((kind, at) => new JobMaker(scenario, kind, at, models));
}
