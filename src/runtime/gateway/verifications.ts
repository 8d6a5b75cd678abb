/**
 * Sees each verification through, whether or not its client waits. Each step is stored before the
 * next begins and can be repeated, so another gateway finishes what a dead one left. If two are at
 * one step, the first to store it wins, and the other goes on from there.
 */
import { randomUUID } from "node:crypto";
import type { Problem } from "../../sdk/api/problems.ts";
import type { Dropped, VerifyRequest, VerifyResult } from "../../sdk/api/verifications.ts";
import type { Retention } from "../config.ts";
import { digestsOf } from "../link/roots.ts";
import { ProblemError } from "../problem.ts";
import { ignore } from "../promises.ts";
import { checkSameCreate, type CreateKey } from "./bindings.ts";
import type { Caller } from "./caller.ts";
import { noOutput } from "./cluster/archived-log.ts";
import { type CreateParts, keyOf, makeSandboxes } from "./creates.ts";
import { JointRequests } from "./joint.ts";
import type { Store, Tables } from "./tables.ts";
import { type Plan, type PlanParts, planVerification } from "./verification-plan.ts";

/** The column `progress`. A result is not copied here: it stays in the journal of its edge. */
type Progress =
  | { readonly step: "start"; readonly caller: Caller; readonly plan: Plan; readonly id: string }
  | {
      readonly step: "run";
      readonly caller: Caller;
      readonly plan: Plan;
      readonly sandbox: string;
    }
  | { readonly step: "ran"; readonly sandbox: string; readonly dropped: readonly Dropped[] }
  | { readonly step: "refused"; readonly problem: Problem };

type At<Step> = Extract<Progress, { step: Step }>;

const commandId = "verify";
const always = (): boolean => true;

/** The agent has left nothing to verify. That is a result, which a trainer scores like any other. */
function resultOfRefusal({ code, field, outcome, message }: Problem): VerifyResult | null {
  const isBroken = code === "ended" && (outcome === "crashed" || outcome === "oom");
  if (!isBroken && !(code === "conflict" && field === "workspace")) return null;
  const end = { outcome: outcome ?? "crashed", exitCode: null, signal: null, durationMs: 0 };
  return {
    sandbox: null,
    end: { ...end, platformFault: false, reason: message },
    ...{ stdout: noOutput, stderr: noOutput, dropped: [] },
  };
}

/** Throws again whatever may go better at the next try. */
function asRefused(error: unknown): At<"refused"> {
  if (!(error instanceof ProblemError)) throw error;
  if (["busy", "unavailable"].includes(error.problem.code)) throw error;
  return { step: "refused", problem: error.problem };
}

function columnsOf(
  progress: Progress,
): Omit<Tables["verifications"], "project" | "key" | "fingerprint"> {
  return {
    progress: JSON.stringify(progress),
    stage: Number(progress.step !== "start"),
    is_over: Number(!("plan" in progress)),
    changed_at_ms: Date.now(),
  };
}

export class Verifications {
  private readonly sql: Store;
  private readonly parts: CreateParts & PlanParts;
  private readonly joint = new JointRequests<VerifyResult>();

  constructor(sql: Store, parts: CreateParts & PlanParts) {
    this.sql = sql;
    this.parts = parts;
  }

  verify(caller: Caller, sandbox: string, request: VerifyRequest): Promise<VerifyResult> {
    const order = { ...request, sandbox };
    const key = keyOf(caller, order);
    return this.joint.run(key, always, async () => {
      const progress = (await this.find(key)) ?? (await this.begin(key, caller, sandbox, request));
      return this.finish(key, progress);
    });
  }

  /** Goes on with those that are unfinished, and keeps their layers. It does not wait for them. */
  async resume(): Promise<void> {
    const open = this.sql.selectFrom("verifications").where("is_over", "=", 0);
    for (const key of await open.select(["project", "key", "fingerprint"]).execute()) {
      const progress = await this.find(key);
      if (progress === undefined || !("plan" in progress)) continue;
      await this.parts.contents.touch(digestsOf(progress.plan.environment.root));
      // A client that repeats its request hears of a failure, and the next round tries again.
      this.joint
        .run(key, always, async () => this.finish(key, (await this.find(key))!))
        .catch(ignore);
    }
  }

  /** Keys last about as long as the records of their sandboxes. */
  async forgetOld({ age, sandboxes }: Retention): Promise<void> {
    const newest = this.sql.selectFrom("verifications").select("changed_at_ms");
    const oldestKept = await newest
      .orderBy("changed_at_ms", "desc")
      .limit(1)
      .offset(sandboxes)
      .executeTakeFirst();
    const beforeMs = Math.max(Date.now() - age, oldestKept?.changed_at_ms ?? 0);
    const over = this.sql.deleteFrom("verifications").where("is_over", "=", 1);
    await over.where("changed_at_ms", "<", beforeMs).execute();
  }

  /** A wrong request or a fault of the platform does not use up the key. */
  private async begin(
    key: CreateKey,
    caller: Caller,
    sandbox: string,
    request: VerifyRequest,
  ): Promise<Progress> {
    const progress = await planVerification(this.parts, caller, sandbox, request).then(
      (plan): Progress => ({ step: "start", caller, plan, id: randomUUID() }),
      (error: unknown) => {
        const refused = asRefused(error);
        if (resultOfRefusal(refused.problem) === null) throw error;
        return refused;
      },
    );
    const row = { project: key.project, key: key.key, fingerprint: key.fingerprint };
    const adding = this.sql.insertInto("verifications").values({ ...row, ...columnsOf(progress) });
    await adding.onConflict((it) => it.doNothing()).execute();
    return (await this.find(key)) ?? progress;
  }

  private async finish(key: CreateKey, from: Progress): Promise<VerifyResult> {
    let at = from;
    if (at.step === "start") {
      const made = await this.start(at).catch(asRefused);
      at = await this.advance(key, at, made);
      if (made.step === "run" && at.step === "refused") {
        const { link, target } = this.parts.edges.route(made.caller, made.sandbox);
        await link.ask("remove", target).catch(ignore);
      }
    }
    if (at.step === "run") at = await this.advance(key, at, await this.run(at));
    if (at.step === "refused") {
      return resultOfRefusal(at.problem) ?? Promise.reject(new ProblemError(at.problem));
    }
    const { sandbox, dropped } = at;
    const { link, target } = this.parts.edges.route({ project: key.project }, sandbox);
    const wait = { ...target, command: commandId, waitMs: null, resumes: false };
    const { end, stdout, stderr } = await link.ask("wait", wait);
    return { sandbox, end: end!, stdout: stdout!, stderr: stderr!, dropped };
  }

  private async start({ caller, plan, id }: At<"start">): Promise<At<"run">> {
    // No client's key begins with a space.
    const key = { ...caller, key: ` ${id}`, fingerprint: id };
    const [made] = await makeSandboxes(this.parts, key, plan.create, always, plan.environment);
    return { step: "run", caller, plan, sandbox: made!.id };
  }

  private async run({ caller, plan, sandbox }: At<"run">): Promise<At<"ran" | "refused">> {
    const { link, target } = this.parts.edges.route(caller, sandbox);
    const command = { ...target, command: commandId, waitMs: null };
    // A wait leaves a paused job paused, which a second `run` would not.
    const ended = link.ask("wait", { ...command, resumes: false }).catch((error: unknown) => {
      if (!(error instanceof ProblemError && error.problem.code === "not-found")) throw error;
      return link.ask("run", { ...command, request: plan.command, files: [] });
    });
    const next = await ended.then(
      (): At<"ran"> => ({ step: "ran", sandbox, dropped: plan.dropped }),
      asRefused,
    );
    await link.ask("remove", target).catch(asRefused);
    return next;
  }

  private async find(key: CreateKey): Promise<Progress | undefined> {
    const row = await this.sql
      .selectFrom("verifications")
      .select(["fingerprint", "progress"])
      .where("project", "=", key.project)
      .where("key", "=", key.key)
      .executeTakeFirst();
    if (row === undefined) return undefined;
    checkSameCreate(key, row.fingerprint);
    return JSON.parse(row.progress) as Progress;
  }

  /** Compare and swap. Gives what is stored afterwards, whoever wrote it. */
  private async advance<From extends At<"start" | "run">>(
    key: CreateKey,
    from: From,
    to: Progress,
  ): Promise<Exclude<Progress, From | At<"start">>> {
    const { numUpdatedRows } = await this.sql
      .updateTable("verifications")
      .set(columnsOf(to))
      .where("project", "=", key.project)
      .where("key", "=", key.key)
      .where("is_over", "=", 0)
      .$if(from.step === "start", (it) => it.where("stage", "=", 0))
      .executeTakeFirstOrThrow();
    const stored = numUpdatedRows === 1n ? to : ((await this.find(key)) ?? to);
    return stored as Exclude<Progress, From | At<"start">>;
  }
}
