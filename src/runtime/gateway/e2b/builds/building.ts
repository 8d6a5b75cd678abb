/** Runs one build in a sandbox, and stores the result as an image that no template names yet. */
import { setTimeout as sleep } from "node:timers/promises";
import { isSameName } from "../../../../sdk/images/reference.ts";
import type { CreateRequest } from "../../../../sdk/api/sandboxes.ts";
import { hasCode, messageOf, problem, quoted } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { repeat } from "../../../time.ts";
import type { NamedDefinition } from "../../catalogue.ts";
import type { IsWanted } from "../../joint.ts";
import { defaultPath } from "../../orders.ts";
import type { Services } from "../../services.ts";
import { ownLabels } from "../descriptions.ts";
import { Reach } from "../patience.ts";
import { backendOf, runStartCommand, startSandboxes } from "../starting.ts";
import { imageOfBuild, noSuchTemplate, type StartCommand } from "../templates.ts";
import type { BuildLog } from "./log.ts";
import type { Recipe } from "./recipe.ts";
import type { Build } from "./rows.ts";
import { Steps } from "./steps.ts";

/** All that a build needs is at hand. */
export interface Plan {
  readonly build: Build;
  readonly recipe: Recipe;
  readonly base: NamedDefinition;
  /** The digest of each step's files, if it has any. */
  readonly tars: readonly (string | undefined)[];
}

export const buildImageTtlMs = 7 * 86_400_000;
/** It is renewed while the build goes on, so a gateway that dies leaves no sandbox behind. */
const sandboxTtlMs = 90_000;
const renewalMs = 20_000;
const busyPauseMs = 1000;
const usualUser = "user";
/** What many Dockerfiles end with, only to keep a container alive. */
const idleCommand =
  /^(exec )?(sleep (infinity|inf)|tail -f \/dev\/null|(\/usr)?(\/bin\/)?(ba)?sh)$/;

/** The gateway fetches nothing, so an image must have been imported, under any of its spellings. */
export async function findBase(
  { catalogue, e2b }: Services,
  project: string,
  { fromImage, fromTemplate }: Recipe,
): Promise<NamedDefinition> {
  const reference = fromImage ?? fromTemplate!;
  const named = await e2b.templates.find(project, reference);
  if (named !== undefined) return named;
  if (fromImage === undefined) throw noSuchTemplate(reference);
  // The SDKs' default stands for the default template.
  const wanted = isSameName(fromImage, "e2bdev/base") ? [fromImage, "base"] : [fromImage];
  const all = await catalogue.listDefinitions(project);
  const same = all.find(({ name }) => wanted.some((it) => isSameName(name, it)));
  if (same !== undefined) return same;
  const advice = `run: dsec image import ${quoted(fromImage)} ${quoted(fromImage)}`;
  throw problem("not-found", `the image ${quoted(fromImage)} has not been imported; ${advice}`);
}

async function startSandbox(
  services: Services,
  { build: { project, id, order }, base }: Pick<Plan, "build" | "base">,
  isWanted: IsWanted,
  more: Partial<CreateRequest>,
): Promise<Reach> {
  const { settings } = services.e2b;
  const request = {
    ...{ image: base.name, ...backendOf(services, settings.backend), network: settings.internet },
    ...{ cpu: order.cpu, memoryMiB: order.memoryMiB, labels: { [ownLabels.build]: id } },
    ...{ ttlMs: sandboxTtlMs, idleTtlMs: 0, ...more },
  };
  const isBusy = (error: unknown): undefined => {
    if (!hasCode(error, "busy") || !isWanted()) throw error;
  };
  for (;;) {
    const made = await startSandboxes(services, { project }, request, isWanted, ignore).catch(
      isBusy,
    );
    if (made !== undefined) return new Reach(services.edges, { project }, made[0]!.id, isWanted);
    await sleep(busyPauseMs, undefined, { ref: false });
  }
}

async function during<A>(
  reach: Reach,
  touch: () => Promise<unknown>,
  work: () => Promise<A>,
): Promise<A> {
  const renew = async (): Promise<void> => {
    await Promise.all([reach.ask("setTtl", { request: { ttlMs: sandboxTtlMs } }), touch()]);
  };
  const stop = repeat(renewalMs, renew, ignore);
  try {
    return await work();
  } finally {
    stop();
    await reach.ask("remove", {}).catch(ignore);
  }
}

function startCommandOf(
  { recipe, base }: Plan,
  env: StartCommand["env"],
): StartCommand | undefined {
  const { startCmd, readyCmd: ready } = recipe;
  if (startCmd === undefined && ready === undefined) return base.definition.template?.start;
  return { command: idleCommand.test(startCmd ?? "") ? undefined : startCmd, ready, env };
}

export async function runBuild(
  services: Services,
  plan: Plan,
  log: BuildLog,
  isWanted: IsWanted,
): Promise<void> {
  const { contents, snapshots, catalogue, e2b } = services;
  const { build, recipe, base, tars } = plan;
  const { project, order } = build;
  const { template: parent, env, user, cwd } = base.definition;
  const touch = (): Promise<unknown> => contents.touch(tars.flatMap((it) => it ?? []));
  const diskMiB = order.diskMiB ? Math.max(order.diskMiB, 8) : undefined;
  const name = imageOfBuild(build.id);
  log.say(`FROM ${base.name}`);
  if (e2b.settings.internet === undefined)
    log.say("There is no network, as e2b.internet is not set.");
  // Its steps say for themselves where and as whom they run.
  const place = { user: "0", cwd: "/", diskMiB: Math.max(diskMiB ?? 0, e2b.settings.buildDisk) };
  const reach = await startSandbox(services, plan, isWanted, place);
  const state = { user: user ?? "0", cwd: parent ? cwd : null, env: parent?.buildEnv ?? {} };
  const imageEnv = { PATH: defaultPath, ...env };
  await during(reach, touch, async () => {
    const steps = new Steps(reach, log, imageEnv, state);
    if (parent === undefined) await steps.become(usualUser, true);
    for (const [index, step] of (recipe.steps ?? []).entries()) {
      log.step = `${index + 1}`;
      // Values may be secret, and any key of the project can read the log.
      const shown = step.type === "ENV" ? step.args.filter((_, at) => at % 2 === 0) : step.args;
      const heading = `${step.type} ${shown.join(" ").trim()}`;
      log.say(`[${log.step}/${recipe.steps!.length}] ${heading}`);
      await steps
        .take(step, () => contents.stores.tars.read(tars[index]!))
        .catch((error: unknown) => {
          throw problem("conflict", `${heading.slice(0, 200)}: ${messageOf(error)}`);
        });
    }
    log.step = "finalize";
    const more = { user: state.user, cwd: state.cwd };
    await snapshots.take({ project }, reach.id, { name, ttlMs: buildImageTtlMs }, isWanted, more);
  });
  const built = (await catalogue.findDefinition(project, name))!;
  const start = startCommandOf(plan, { PATH: imageEnv.PATH, ...state.env });
  if (start !== undefined) {
    log.say("Trying the start command in a new sandbox");
    const trial = await startSandbox(services, { build, base: built }, isWanted, { diskMiB });
    await during(trial, touch, () => runStartCommand(trial, start, state.cwd === null));
  }
  const sizes = { cpu: order.cpu, memoryMiB: order.memoryMiB, diskMiB };
  const template = { buildId: build.id, ...sizes, buildEnv: state.env, start };
  await catalogue.save(project, name, { ...built.definition, takenBy: undefined, template });
}
