/** What each node may hold, start and evict. None of this calls the core's own tests of fit. */
import type { NodeSpec, SandboxSpec } from "../../../core/model.ts";
import type { Report } from "../../../core/protocol.ts";
import { type Held, nameOf, type NodeBook, Totals } from "../books.ts";
import type { Checker } from "../checker.ts";

const roundingSlack = 1e-3;

/** Why the sandbox may not run on the node, however empty that is. */
export function mismatchOf(node: NodeSpec, spec: SandboxSpec): string | undefined {
  if (node.backends[spec.backend] === undefined) return `has no ${spec.backend} backend`;
  if (node.cloud && !spec.cloudEligible) return "is a cloud node";
  if (spec.cpuMilli > node.cpuMilli || spec.memoryMiB > node.memoryMiB) return "is smaller than it";
  const unmet = Object.entries(spec.nodeLabels ?? {}).find(
    ([key, wanted]) => !wanted.split("|").some((it) => it === node.labels[key]),
  );
  return unmet && `lacks the label ${unmet.join("=")}`;
}

export const nodeLimits: Checker = (run) => {
  const { cpu, memory } = run.rules.policies.overcommit;
  const [cpuRatio, memoryRatio] = [cpu, memory].map((it) => ("ratio" in it ? it.ratio : Infinity));
  return {
    started(sandbox) {
      const { id, spec, started, awake, held } = run.books.nodes[sandbox.node.id]!;
      const mismatch = mismatchOf(spec, sandbox.spec);
      if (mismatch !== undefined) run.fail(`node ${id} started a sandbox, but ${mismatch}`);
      const amounts = [
        ["sandboxes", started.sandboxes, spec.maxSandboxes],
        ["MiB of disk", started.diskMiB, spec.diskMiB],
        ["GPUs", started.gpuMilli / 1000, spec.gpuMilli / 1000],
        ["cores", awake.cpuMilli / 1000, (spec.cpuMilli * cpuRatio!) / 1000],
        ["MiB of memory", awake.memoryMiB, spec.memoryMiB * memoryRatio!],
      ] as const;
      for (const [unit, amount, limit] of amounts) {
        if (amount <= limit + roundingSlack) continue;
        run.fail(`node ${id} has given out ${amount} ${unit}, and its limit is ${limit}`);
      }
      if (!run.rules.settings.userIsolation) return;
      const users = new Set([...held.values()].map((it) => it.spec.user));
      if (users.size > 1) run.fail(`node ${id} is shared by ${[...users].join(" and ")}`);
    },
  };
};

export const startsOnce: Checker = (run) => ({
  ordered({ id }, command) {
    if (command._tag !== "Start") return;
    const { serial } = command.sandbox;
    const held = run.books.nodes[id]!.held.get(serial);
    const name = `sandbox ${serial} on node ${id}`;
    if (held?.stage === "started") run.fail(`${name} was started twice`);
    else if (held?.stage !== "committed") run.fail(`${name} was started without a commit`);
    else if (held.member === null) run.fail(`${name} was started for no request`);
    else if (held.member.starts > 0) run.fail(`${name} was started for a request that has had one`);
  },
});

function surplusIn(report: Report, { all, reserved }: NodeBook): string | undefined {
  const amounts = [
    ["sandboxes", report.sandboxes, all.sandboxes],
    ["thousandths of a core", report.cpuRequestedMilli, all.cpuMilli],
    ["MiB of memory", report.memoryRequestedMiB, all.memoryMiB],
    ["thousandths of a GPU", report.gpuRequestedMilli, all.gpuMilli],
    // A report's disk includes the layers in use, so only an empty node's is known here.
    ["MiB of disk", report.diskRequestedMiB, all.sandboxes === 0 ? 0 : Infinity],
  ] as const;
  const over = amounts.find(([, reported, held]) => reported > held + roundingSlack);
  if (over) return `${over[1]} ${over[0]} as taken, but only ${over[2]} were admitted and remain`;
  // A reservation may lapse early, with its lease.
  const least = all.sandboxes - reserved.size;
  return report.sandboxes < least ? `${report.sandboxes} sandboxes, but has ${least}` : undefined;
}

export const noLeaks: Checker = (run) => ({
  ordered({ id }, command) {
    const report = command._tag === "Refuse" ? command.report : command;
    if (report._tag !== "Report") return;
    const surplus = surplusIn(report, run.books.nodes[id]!);
    if (surplus !== undefined) run.fail(`node ${id} reports ${surplus}`);
  },
});

export const evictionNeedsPressure: Checker = (run) => {
  const { pressure, pauseLimit } = run.rules.settings;
  const samples = new WeakMap<NodeBook, { atMs: number; share: number; highAtMs: number }>();
  const busySinceMs = new WeakMap<Held, number>();
  return {
    heard({ id, event }) {
      if (event._tag !== "Sample") return;
      const node = run.books.nodes[id]!;
      const share = event.memoryMiB / node.spec.memoryMiB;
      const highAtMs = share >= pressure.evictAt ? run.nowMs : (samples.get(node)?.highAtMs ?? -1);
      samples.set(node, { atMs: run.nowMs, share, highAtMs });
    },
    ordered({ id, event }, command) {
      if (command._tag !== "Operate") return;
      const held = run.books.nodes[id]!.held.get(command.serial);
      if (held === undefined) return;
      if (command.outcome !== "evicted") return void busySinceMs.set(held, run.nowMs);
      if (held.isPaused && run.nowMs - held.admittedAtMs >= pauseLimit) return;
      const { atMs, share, highAtMs } = samples.get(held.node)!;
      // An eviction waits for the operation in flight, and the pressure may be over by then.
      const sinceMs = event._tag === "Done" ? Math.min(atMs, busySinceMs.get(held) ?? atMs) : atMs;
      if (highAtMs >= sinceMs) return;
      run.fail(`${nameOf(held)} was evicted with ${Math.round(100 * share)}% of the memory in use`);
    },
  };
};

export const quotas: Checker = (run) => {
  const accounts = run.rules.quotas.map((quota) => ({ ...quota, used: new Totals() }));
  const over = ({ project }: SandboxSpec): typeof accounts =>
    accounts.filter((it) => `${project}/`.startsWith(`${it.project}/`));
  return {
    started({ spec }) {
      for (const { project, limit, used } of over(spec)) {
        used.add(spec, 1);
        for (const key of ["sandboxes", "cpuMilli", "memoryMiB"] as const) {
          if (used[key] <= limit[key]) continue;
          run.fail(`project ${project} has ${used[key]} ${key}, and its quota is ${limit[key]}`);
        }
      }
    },
    ended({ spec }) {
      for (const { used } of over(spec)) used.add(spec, -1);
    },
  };
};
