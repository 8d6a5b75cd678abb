/** Sees builds through. Of those with the same recipe one does the work, and the others take its result. */
import { setTimeout as sleep } from "node:timers/promises";
import { fingerprintOf } from "../../../fingerprint.ts";
import { fieldProblem, messageOf, problem } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { nowMs, repeat } from "../../../time.ts";
import type { Definition } from "../../catalogue.ts";
import type { IsWanted } from "../../joint.ts";
import type { Services } from "../../services.ts";
import { imageOfBuild } from "../templates.ts";
import { buildImageTtlMs, findBase, type Plan, runBuild } from "./building.ts";
import { BuildLog } from "./log.ts";
import { checkRecipe, type Recipe } from "./recipe.ts";
import { beatMs, type Build, type BuildFailure, type BuildRows } from "./rows.ts";

class LeaderFailed extends Error {
  readonly failure: BuildFailure;

  constructor(failure: BuildFailure) {
    super(failure.message);
    this.failure = failure;
  }
}

/** The names that the result will get are no part of it. */
function fingerprintOfPlan({ build, recipe, base }: Plan): string {
  const { layers, env, user, cwd, template } = base.definition;
  const { cpu, memoryMiB, diskMiB } = build.order;
  const steps = recipe.steps?.map(({ type, args, filesHash }) => [type, args, filesHash]);
  const from = [layers, env, user, cwd, template && [template.buildEnv, template.start]];
  const commands = [recipe.startCmd, recipe.readyCmd];
  return fingerprintOf([from, steps, commands, cpu, memoryMiB, diskMiB]);
}

export class Builds {
  readonly rows: BuildRows;
  private readonly all: () => Services;
  private isStopped = false;

  constructor(rows: BuildRows, all: () => Services) {
    this.rows = rows;
    this.all = all;
  }

  /** Resolves once it is under way. A repeat changes nothing. */
  async start(project: string, id: string, recipe: Recipe): Promise<void> {
    checkRecipe(recipe);
    const build = await this.rows.get(project, id);
    if (!(await this.rows.begin(id))) return;
    this.seeThrough(build, recipe).catch((error: unknown) => {
      if (!this.isStopped) this.all().warn(`cannot record the build ${id}: ${messageOf(error)}`);
    });
  }

  /** Their rows and sandboxes are no longer renewed, and so run out. */
  stop(): void {
    this.isStopped = true;
  }

  private async seeThrough(build: Build, recipe: Recipe): Promise<void> {
    const { rows } = this;
    const { templates, settings } = this.all().e2b;
    const log = new BuildLog(rows, build.id);
    const untilMs = nowMs() + settings.buildTimeout;
    let isGivenUp = false;
    const isWanted = (): boolean => !this.isStopped && !isGivenUp && nowMs() < untilMs;
    const beat = async (): Promise<void> => {
      if (this.isStopped) return stop();
      isGivenUp ||= !(await rows.beat(build.id));
      await log.save();
    };
    const stop = repeat(beatMs, beat, ignore);
    let failure: BuildFailure | null = null;
    try {
      const result = await this.obtain(await this.plan(build, recipe), log, isWanted);
      if (!isWanted()) throw problem("unavailable", "the build was given up");
      await templates.tag(build.project, result, build.order.name, build.order.tags);
    } catch (error) {
      const isLate = nowMs() >= untilMs;
      const message = isLate ? "the build took longer than e2b.buildTimeout" : messageOf(error);
      failure = error instanceof LeaderFailed ? error.failure : { message, step: log.step };
      log.say(failure.message, "error");
    }
    try {
      await log.save();
      await rows.end(build.id, failure);
    } finally {
      stop();
    }
  }

  private async plan(build: Build, recipe: Recipe): Promise<Plan> {
    const services = this.all();
    const base = await findBase(services, build.project, recipe);
    const tars: (string | undefined)[] = [];
    for (const { type, filesHash } of recipe.steps ?? []) {
      const digest = filesHash && (await services.e2b.uploads.find(build.project, filesHash));
      if (type === "COPY" && digest === undefined) {
        throw fieldProblem(`steps[${tars.length}]`, "its files have not been uploaded");
      }
      tars.push(digest);
    }
    return { build, recipe, base, tars };
  }

  private async findResult(project: string, id: string): Promise<Definition | undefined> {
    const found = await this.all().catalogue.findDefinition(project, imageOfBuild(id));
    return found?.definition.template && found.definition;
  }

  /** Gives the build that is to do the work, or has done it. */
  private async findLeader(plan: Plan): Promise<string> {
    const { project, id } = plan.build;
    const isForced = plan.recipe.force || plan.recipe.steps?.some((it) => it.force);
    const recipe = fingerprintOfPlan(plan);
    let holder = await this.rows.claim(project, recipe, id);
    while (holder !== id) {
      const { status } = (await this.rows.find(project, holder)) ?? {};
      if (status === "building") break;
      if (status === "ready" && !isForced && (await this.findResult(project, holder))) break;
      holder = await this.rows.claim(project, recipe, id, holder);
    }
    return holder;
  }

  private async obtain(plan: Plan, log: BuildLog, isWanted: IsWanted): Promise<Definition> {
    const services = this.all();
    const { project, id } = plan.build;
    const leader = await this.findLeader(plan);
    if (leader === id) {
      await runBuild(services, plan, log, isWanted).catch(async (error: unknown) => {
        await services.catalogue.remove(project, imageOfBuild(id)).catch(ignore);
        throw error;
      });
      return (await this.findResult(project, id))!;
    }
    await this.rows.follow(id, leader);
    for (; isWanted(); await sleep(beatMs / 2, undefined, { ref: false })) {
      const { status, failure } = await this.rows.get(project, leader);
      if (failure !== null) throw new LeaderFailed(failure);
      if (status === "ready") break;
    }
    const result = await this.findResult(project, leader);
    if (result === undefined) throw problem("unavailable", "the build that it had joined is gone");
    const template = { ...result.template, buildId: id };
    const own = { ...result, template, expiresAtMs: Date.now() + buildImageTtlMs };
    await services.catalogue.save(project, imageOfBuild(id), own);
    return own;
  }
}
