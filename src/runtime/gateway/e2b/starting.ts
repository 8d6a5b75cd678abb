/** Makes sandboxes for E2B's clients, with their template's start command running. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandInfo } from "../../../sdk/api/commands.ts";
import type { CreateRequest, SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { hasCode, messageOf, problem, quoted } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs } from "../../time.ts";
import type { Caller } from "../caller.ts";
import type { IsWanted } from "../joint.ts";
import { defaultPath } from "../orders.ts";
import type { Services } from "../services.ts";
import { loginShell } from "./output.ts";
import { patiently, Reach } from "./patience.ts";
import type { StartCommand } from "./templates.ts";

// The SDKs give up on a create after a minute.
export const queueMs = 45_000;
const readyWithinMs = 50_000;
const readyPauseMs = 200;
const startKey = "e2b-start";
const shownBytes = 500;

/** Lets sudo work, as in E2B, wherever a driver can. */
export function backendOf(
  { edges }: Services,
  backend: CreateRequest["backend"] & string,
): Pick<CreateRequest, "backend" | "setuid"> {
  const isDockers =
    backend === "docker" || (backend === "container" && edges.withDriver("oci").length === 0);
  return { backend, setuid: !isDockers };
}

function lastWords({ stdout, stderr }: CommandInfo): string {
  const bytes = Buffer.concat(
    [stdout, stderr].map((it) => Buffer.from(it?.base64 ?? "", "base64")),
  );
  return quoted(bytes.subarray(-shownBytes).toString().trim().slice(-200));
}

/** A snapshot holds no processes, so each sandbox runs the start command for itself. */
export async function runStartCommand(
  reach: Reach,
  { command, ready, env }: StartCommand,
  startsAtHome: boolean,
): Promise<void> {
  const { hasBash, home } = await reach.ask("viewAsUser", { user: null });
  const place = { env, cwd: startsAtHome ? home : undefined };
  const run = (key: string, text: string, timeoutMs: number): Promise<CommandInfo> => {
    const argv = loginShell(hasBash, env.PATH ?? defaultPath, text);
    const request = { argv, ...place, timeoutMs };
    return reach.ask("run", { command: key, request, files: [], waitMs: timeoutMs ? null : 0 });
  };
  const checkStart = async (waitMs: number): Promise<void> => {
    if (command === undefined) return;
    const started = await reach.ask("wait", { command: startKey, waitMs, resumes: true });
    const { end } = started;
    if (end === null || end.exitCode === 0) return;
    const how = `${end.outcome}, exit code ${end.exitCode}`;
    throw problem("internal", `the start command failed (${how}): ${lastWords(started)}`);
  };
  if (command !== undefined) await run(startKey, command, 0);
  // That is what a Dockerfile's CMD gets. No time need pass for a command that is through.
  const seconds = /^sleep (\d+(?:\.\d+)?)$/.exec(ready ?? "")?.[1];
  if (seconds !== undefined) return checkStart(Math.min(readyWithinMs, Number(seconds) * 1000));
  for (const untilMs = nowMs() + readyWithinMs; ready !== undefined && reach.isWanted();) {
    const tried = await run(randomUUID(), ready, Math.max(1, Math.ceil(untilMs - nowMs())));
    if (tried.end!.exitCode === 0) return;
    await checkStart(0);
    if (tried.end!.exitCode === null || nowMs() > untilMs) {
      const cause = `did not succeed within ${readyWithinMs / 1000} s (${tried.end!.outcome})`;
      throw problem("internal", `the ready command ${cause}: ${lastWords(tried)}`);
    }
    await sleep(readyPauseMs);
  }
}

/** A client's timeout counts from when its sandbox is ready for it. */
export async function startBeforeTtl(
  reach: Reach,
  start: StartCommand,
  startsAtHome: boolean,
  ttlMs: number,
): Promise<void> {
  await reach.ask("setTtl", { request: { ttlMs: 2 * readyWithinMs, onlyLonger: true } });
  await runStartCommand(reach, start, startsAtHome);
  await reach.ask("setTtl", { request: { ttlMs } });
}

/** Clients send a create again after most failures, so none of those leaves a sandbox behind. */
export async function startSandboxes(
  { creates, edges }: Services,
  caller: Caller,
  request: CreateRequest,
  isWanted: IsWanted,
  prepare: (reach: Reach) => Promise<void> | undefined,
): Promise<SandboxInfo[]> {
  const { key = randomUUID() } = request;
  const reach = (id: string): Reach => new Reach(edges, caller, id, isWanted);
  let made: readonly string[] | undefined;
  try {
    const all = await patiently(isWanted, () =>
      creates.create(caller, { ...request, key }, isWanted),
    );
    made = all.map(({ id }) => id);
    await Promise.all(made.map(async (id) => prepare(reach(id))));
    if (!isWanted() && request.key === undefined) throw problem("unavailable", "the client left");
    return all;
  } catch (error) {
    if (hasCode(error, "unavailable")) made ??= await creates.find(caller, key).catch(ignore);
    await Promise.allSettled((made ?? []).map((id) => reach(id).askOnce("remove", {})));
    if (hasCode(error, "ended")) throw problem("internal", messageOf(error));
    if (!hasCode(error, "busy")) throw error;
    // Harnesses take these words as a reason to wait.
    throw problem("busy", `at the maximum number of concurrent sandboxes: ${messageOf(error)}`);
  }
}
