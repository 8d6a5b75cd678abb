import type { Backend, Labels, Qos } from "../../core/model.ts";

/** Use from `atSeconds` after the sandbox is ready, until the next step or the end. */
export interface UseStep {
  readonly atSeconds: number;
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  /** No command is running: the sandbox waits for the model. */
  readonly idle: boolean;
}

/** One sandbox of a trace. CPU, memory, disk and GPU amounts are whole numbers. */
export interface TraceRow {
  /** Seconds since the trace's start. */
  readonly arrivalSeconds: number;
  /** From when the sandbox is ready, on a machine without contention. */
  readonly durationSeconds: number;
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  readonly diskMiB?: number | undefined;
  readonly gpuMilli?: number | undefined;
  readonly backend?: Backend | undefined;
  readonly job?: string | undefined;
  readonly project?: string | undefined;
  readonly user?: string | undefined;
  readonly image?: string | undefined;
  readonly imageMiB?: number | undefined;
  /** Rows with the same group and arrival are admitted whole or not at all. */
  readonly group?: string | undefined;
  readonly priority?: number | undefined;
  readonly qos?: Qos | undefined;
  readonly nodeLabels?: Labels | undefined;
  /** Ascending, with the first step at zero. Absent when the trace holds requests only. */
  readonly use?: readonly UseStep[] | undefined;
}
