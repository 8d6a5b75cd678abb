/** Reads all the entries, so that whatever would stop a replay is refused before it starts. */
import { verifierLabel } from "../api/verifications.ts";
import { invalid } from "../error.ts";
import { type Checked, checkEntry, type EntryOf, shown } from "./entry.ts";
import { damaged, type Found } from "./lines.ts";
import type { Extents, Spool } from "./spool.ts";
import type { ReplayOptions } from "./types.ts";

/** Of one sandbox. */
export interface Plan {
  readonly sandbox: string;
  readonly extents: Extents;
  readonly secrets: readonly string[];
  /** Why it makes no sense to replay it by itself, if so. */
  readonly dependence: string | null;
  /** Its log begins with a cut, so results may come without their commands. */
  readonly isHeadless: boolean;
  /** The steps of commands that never ran. */
  readonly refused: Set<number>;
  /** The step of each command that has no result so far. */
  readonly open: Map<string, number>;
  /** The places of the steps whose content was not kept. */
  readonly unkept: Map<number, string>;
  nextStep: number;
  hasEnded: boolean;
}

const maxSandboxes = 100_000;

function dependenceOf({ request, secrets }: EntryOf<"created">): string | null {
  if (request.env?.DSEC_ROLLOUT !== undefined && secrets.includes("DSEC_API_KEY")) {
    return "it is a rollout's worker, whose key has been revoked";
  }
  const isVerifier = request.labels?.[verifierLabel] !== undefined;
  return isVerifier ? "it is a verifier, whose workspace is not in its trajectory" : null;
}

function begin({ heading, entry }: Checked, place: string): Plan {
  const { sandbox, step } = heading;
  if (entry?.type !== "created" && entry?.type !== "cut") {
    const cause = `${sandbox} begins with step ${step}, and not with its "created" entry`;
    throw damaged(place, `${cause}; a replay needs the whole trajectory`);
  }
  const start =
    entry.type === "cut"
      ? { secrets: [], dependence: `its log has no beginning: ${shown(entry.reason)}` }
      : { secrets: entry.secrets, dependence: dependenceOf(entry) };
  return {
    ...{ sandbox, extents: [], ...start, isHeadless: entry.type === "cut" },
    ...{ refused: new Set(), open: new Map(), unkept: new Map(), nextStep: 0, hasEnded: false },
  };
}

function follow(plan: Plan, { heading: { step }, entry }: Checked, place: string): void {
  if (step !== plan.nextStep) {
    const cause = step > plan.nextStep ? "entries are missing" : "entries are repeated";
    const due = `expected step ${plan.nextStep} of ${plan.sandbox}, got ${step}`;
    throw damaged(place, `${due}; ${cause} or out of order`);
  }
  if (plan.hasEnded) throw damaged(place, `${plan.sandbox} has ended before this entry`);
  plan.nextStep++;
  if (entry === null) return;
  if (entry.type === "created" && step > 0) throw damaged(place, "only step 0 can be a create");
  plan.hasEnded = entry.type === "ended";
  const content = entry.type === "command" ? entry.request : "base64" in entry ? entry.base64 : "";
  if (content === null) plan.unkept.set(step, place);
  if (entry.type === "command") plan.open.set(entry.command, step);
  if (entry.type !== "result" && entry.type !== "refused") return;
  const begunAt = plan.open.get(entry.command);
  if (begunAt === undefined) throw damaged(place, `no command ${shown(entry.command)} is running`);
  plan.open.delete(entry.command);
  if (entry.type !== "refused") return;
  plan.refused.add(begunAt);
  plan.unkept.delete(begunAt);
}

function checkReplayable(plan: Plan, { untilStep, secrets = {} }: ReplayOptions): void {
  if (untilStep !== undefined && untilStep >= plan.nextStep) {
    throw invalid("untilStep", `the last step of ${plan.sandbox} is ${plan.nextStep - 1}`);
  }
  const [step, place] = plan.unkept.entries().next().value ?? [];
  if (step !== undefined && step <= (untilStep ?? Infinity)) {
    const cause = "its content was too large to keep, so it cannot be replayed";
    throw damaged(place!, `${cause}; a replay of ${plan.sandbox} can go up to step ${step - 1}`);
  }
  const missing = plan.secrets.filter((name) => !Object.hasOwn(secrets, name));
  if (missing.length > 0) {
    const names = shown(missing.join(", "));
    throw invalid("secrets", `give ${names}: ${plan.sandbox} had secrets, which no log holds`);
  }
}

export async function makePlans(
  source: AsyncIterable<Found>,
  spool: Spool<Checked>,
  options: ReplayOptions,
): Promise<Plan[]> {
  const { sandbox: wanted, untilStep, signal } = options;
  const plans = new Map<string, Plan>();
  for await (const found of source) {
    signal?.throwIfAborted();
    const checked = checkEntry(found);
    const { sandbox, step } = checked.heading;
    if (wanted !== undefined && sandbox !== wanted) continue;
    const plan = plans.get(sandbox) ?? begin(checked, found.place);
    if (plans.set(sandbox, plan).size > maxSandboxes) {
      throw damaged(found.place, `there are over ${maxSandboxes} sandboxes; name one`);
    }
    if (!plan.isHeadless) follow(plan, checked, found.place);
    if (step <= (untilStep ?? Infinity)) await spool.add(plan.extents, checked);
  }
  if (plans.size === 0 && wanted !== undefined) {
    throw invalid("sandbox", `the trajectory has no entry of ${wanted}`);
  }
  if (plans.size === 0) throw damaged("the trajectory", "it has no entries");
  const all = [...plans.values()];
  const replayable = all.filter((it) => it.dependence === null);
  if (replayable.length === 0) {
    throw damaged(all[0]!.sandbox, `cannot be replayed: ${all[0]!.dependence}`);
  }
  if (untilStep !== undefined && replayable.length > 1) {
    throw invalid("sandbox", `name the one of ${replayable.length} that is to stop at a step`);
  }
  for (const plan of replayable) checkReplayable(plan, options);
  return all;
}
