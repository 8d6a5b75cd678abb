/** Counts what happens on a node: for its metrics, for the last hour's outcomes, and for its log. */
import { isPlatformFault, Outcome } from "../../../core/model.ts";
import type { Operate, Report } from "../../../core/protocol.ts";
import type { CommandEnd } from "../../../sdk/api/commands.ts";
import { formatId } from "../../link/ids.ts";
import { addCount, type JobLoad, JobTallies, outcomeWindowMs } from "../../link/loads.ts";
import { Metrics } from "../../metrics.ts";
import type { Warn } from "../../problem.ts";
import { nowMs } from "../../time.ts";
import type { SandboxRecord } from "../record.ts";

const sliceMs = 5 * 60_000;
const jobsPerSlice = 1000;
const operations = ["pause", "resume", "reclaim", "stop"] as const;

const outcomeLabels = new Map(
  Outcome.literals.map((outcome) => [
    outcome,
    { outcome, platform_fault: String(isPlatformFault(outcome)) },
  ]),
);

export class EdgeMeter {
  readonly metrics = new Metrics<void>();
  /** The node's latest. */
  report: Report | null = null;
  private readonly starts = this.metrics.histogram(
    "dsec_sandbox_start_duration_seconds",
    "From a sandbox's commit on this node until it was ready.",
    ["backend"],
  );
  private readonly ends = this.metrics.counter(
    "dsec_sandboxes_ended_total",
    "Sandboxes that have ended, evictions among them.",
    [...outcomeLabels.values()],
  );
  private readonly commands = this.metrics.counter(
    "dsec_commands_ended_total",
    "Commands that have ended.",
    [...outcomeLabels.values()],
  );
  private readonly operations = this.metrics.counter(
    "dsec_sandbox_operations_total",
    "Pauses, resumes, reclaims and stops, on request or under pressure.",
    operations.flatMap((operation) => ["ok", "failed"].map((result) => ({ operation, result }))),
  );
  private readonly operationTimes = this.metrics.histogram(
    "dsec_sandbox_operation_duration_seconds",
    "How long they took.",
    ["operation"],
  );
  private readonly warn: Warn;
  private readonly currentEpoch: () => number;
  /** The oldest first. */
  private slices: { readonly fromMs: number; readonly outcomes: JobTallies }[] = [];

  constructor(warn: Warn, currentEpoch: () => number) {
    this.warn = warn;
    this.currentEpoch = currentEpoch;
  }

  noteStart({ spec, createdAtMs, readyAtMs }: SandboxRecord): void {
    if (readyAtMs === null) return;
    this.starts.observe({ backend: spec.backend }, (readyAtMs - createdAtMs) / 1000);
  }

  noteOperation(operation: Operate["operation"], ok: boolean, sinceMs: number): void {
    this.operations.inc({ operation, result: ok ? "ok" : "failed" });
    this.operationTimes.observe({ operation }, (nowMs() - sinceMs) / 1000);
  }

  noteEnd(record: SandboxRecord): void {
    const { id, spec, end } = record;
    const { outcome, reason } = end!;
    this.ends.inc(outcomeLabels.get(outcome)!);
    // The gateways count those of an ended epoch, since its node may never come back.
    if (id.epoch === this.currentEpoch()) {
      addCount(this.slice().of(spec.project, spec.job).sandboxes, outcome, 1);
    }
    if (isPlatformFault(outcome)) this.tellOfFault(record, outcome, reason);
  }

  noteCommand(record: SandboxRecord, command: string, { outcome, reason }: CommandEnd): void {
    const { spec, end } = record;
    this.commands.inc(outcomeLabels.get(outcome)!);
    addCount(this.slice().of(spec.project, spec.job).commands, outcome, 1);
    // One that ends with its sandbox is no news beside that.
    if (isPlatformFault(outcome) && end === null)
      this.tellOfFault(record, outcome, reason, command);
  }

  recentOutcomes(): JobLoad[] {
    this.forgetOld();
    return this.slices.flatMap(({ outcomes }) => outcomes.list());
  }

  private forgetOld(): void {
    this.slices = this.slices.filter(({ fromMs }) => nowMs() - fromMs < outcomeWindowMs);
  }

  private slice(): JobTallies {
    const last = this.slices.at(-1);
    if (last !== undefined && nowMs() - last.fromMs < sliceMs) return last.outcomes;
    this.forgetOld();
    const outcomes = new JobTallies(jobsPerSlice);
    this.slices.push({ fromMs: nowMs(), outcomes });
    return outcomes;
  }

  private tellOfFault(
    { id, spec: { project, job } }: SandboxRecord,
    outcome: Outcome,
    reason: string | null | undefined,
    command?: string,
  ): void {
    const sandbox = formatId(id);
    const subject = command === undefined ? sandbox : `a command in ${sandbox}`;
    const fields = { node: id.node, sandbox, command, project, job, outcome, reason };
    this.warn(`${subject} ended as ${outcome}${reason ? `: ${reason}` : ""}`, {
      event: "platform-fault",
      ...fields,
    });
  }
}
