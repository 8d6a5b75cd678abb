/**
 * A request may time out because the cluster is full, or because others matter more or have less.
 * It starves when it times out with none of those excuses.
 */
import type { SandboxSpec } from "../../../core/model.ts";
import { quotasOver } from "../../../core/quota/projects.ts";
import type { Request } from "../books.ts";
import type { Checker, InnerRun } from "../checker.ts";
import { mismatchOf } from "./node.ts";

const overtakesToStarve = 3;

const teamOf = ({ project }: SandboxSpec): string => project.split("/")[0]!;

function competes(a: SandboxSpec, b: SandboxSpec): boolean {
  return (
    a.backend === b.backend &&
    a.gpuMilli > 0 === b.gpuMilli > 0 &&
    a.cloudEligible === b.cloudEligible &&
    JSON.stringify(a.nodeLabels) === JSON.stringify(b.nodeLabels)
  );
}

/** Whether every node has been up since then, and one could take the sandbox. */
function hadNodeFor(run: InnerRun, spec: SandboxSpec, sinceMs: number): boolean {
  const { nodes } = run.books;
  return (
    nodes.every(({ id, bootedAtMs }) => run.isUp(id) && bootedAtMs <= sinceMs) &&
    nodes.some((node) => mismatchOf(node.spec, spec) === undefined)
  );
}

export const noStarvation: Checker = (run) => {
  const { books } = run;
  const { protocol, userIsolation } = run.rules.settings;
  // Long enough for any news to reach a placer.
  const settleMs = 2 * Math.max(protocol.usagePeriod, protocol.reportPeriod, protocol.samplePeriod);
  const teams = new Map<string, { running: number; servedAtMs: number }>();
  const overtakes = new WeakMap<Request, { count: number; atMs: number }>();
  const overtookAtMs = new Map<string, number>();
  let excusedAtMs = 0;

  const hasQuota = ({ project }: SandboxSpec): boolean =>
    quotasOver(run.rules.quotas, project).length > 0;
  const hasNothing = (spec: SandboxSpec): boolean => {
    const team = teams.get(teamOf(spec));
    return team === undefined || (team.running === 0 && run.nowMs - team.servedAtMs > settleMs);
  };
  const serve = (spec: SandboxSpec, change: number): void => {
    const running = (teams.get(teamOf(spec))?.running ?? 0) + change;
    teams.set(teamOf(spec), { running, servedAtMs: run.nowMs });
  };
  const count = (spec: SandboxSpec, change: 1 | -1): void => {
    serve(spec, change);
    excusedAtMs = run.nowMs;
  };

  const notePlaced = (placed: Request): void => {
    const winner = placed.specs[0]!;
    // A burst of picks rests on one view of the shares, so it counts once.
    const key = `${placed.placer} ${winner.project}`;
    if (userIsolation || run.nowMs - (overtookAtMs.get(key) ?? 0) <= 2 * protocol.samplePeriod)
      return;
    overtookAtMs.set(key, run.nowMs);
    for (const other of books.requests.values()) {
      const spec = other.specs[0]!;
      if (other.placer !== placed.placer || other.askedAtMs >= placed.askedAtMs) continue;
      if (spec.priority < winner.priority || teamOf(spec) === teamOf(winner)) continue;
      if (!hasNothing(spec) || !competes(spec, winner)) continue;
      const last = overtakes.get(other) ?? { count: 0, atMs: -Infinity };
      if (run.nowMs - last.atMs <= 2 * protocol.samplePeriod) continue;
      overtakes.set(other, { count: last.count + 1, atMs: run.nowMs });
    }
  };

  const wasLeftIdle = ({ specs, askedAtMs }: Request): boolean => {
    const sinceMs = run.nowMs - settleMs;
    if (books.nodes.some(({ held, reserved }) => held.size > reserved.size)) return false;
    if (Math.max(askedAtMs, excusedAtMs) > sinceMs) return false;
    // Generated nodes lack the labels of the user's cluster.
    if (run.refusedByLabelAtMs() >= askedAtMs) return false;
    // A group may not fit, and holds up those behind it.
    if ([...books.requests.values()].some((it) => it.specs.length > 1)) return false;
    return hadNodeFor(run, specs[0]!, sinceMs);
  };

  const judge = (request: Request): void => {
    const spec = request.specs[0]!;
    if (hasQuota(spec)) return;
    const subject = `request ${request.id} of project ${spec.project} timed out`;
    const times = overtakes.get(request)?.count ?? 0;
    if (times >= overtakesToStarve) {
      run.fail(
        `${subject}: while its project ran nothing, later requests of no higher priority overtook it ${times} times`,
      );
    } else if (wasLeftIdle(request)) run.fail(`${subject} while every node stood empty`);
  };

  return {
    started: ({ spec }) => count(spec, 1),
    ended: ({ spec }) => count(spec, -1),
    ordered(_, command) {
      // A project's share rises with the offer, before anything runs.
      if (command._tag === "Offer") return serve(command.spec, 0);
      const request = "request" in command && books.requests.get(command.request);
      if (!request) return;
      if (command._tag === "Bind") notePlaced(request);
      if (request.specs.length > 1) excusedAtMs = run.nowMs;
      if (command._tag === "Reject" && command.reason === "queue-timeout") judge(request);
    },
  };
};
