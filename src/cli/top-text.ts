/** An overview as lines for a terminal. Only the colours that are added here are escapes. */
import * as Words from "../runtime/gateway/dashboard/words.ts";
import type { NodeInfo, Resources } from "../sdk/api/nodes.ts";
import type { JobOverview, Overview } from "../sdk/api/overview.ts";
import { formatTime, printable } from "./print.ts";

const { formatAmount: amount, cpuWords, memoryWords } = Words;
const barWidth = 20;
const nameWidth = 32;
// A blank line, the titles, and a line that says what is left out.
const tableFrameRows = 3;
const codes = { bold: 1, faint: 2, red: 31, yellow: 33 };

type Style = keyof typeof codes;
type Column<Row> = readonly [title: string, side: "left" | "right", cell: (row: Row) => string];

interface Line {
  readonly text: string;
  readonly style?: Style | undefined;
}

export interface Screen {
  /** Infinity leaves nothing out. */
  readonly rows: number;
  readonly hasColours: boolean;
}

const stateStyles: Record<NodeInfo["state"], Style | undefined> = {
  ...{ ready: undefined, draining: "yellow", restarting: "yellow" },
  ...{ unreachable: "red", lost: "red" },
};

function shortened(name: string): string {
  const characters = [...printable(name)];
  return characters.length > nameWidth
    ? `${characters.slice(0, nameWidth - 1).join("")}…`
    : characters.join("");
}

function table<Row>(
  rows: readonly Row[],
  { shown, more }: { readonly shown: number; readonly more: number },
  styleOf: (row: Row) => Style | undefined,
  columns: readonly Column<Row>[],
): Line[] {
  if (rows.length === 0) return [];
  const titles = columns.map(([title]) => title);
  const cells = rows
    .slice(0, shown)
    .map((row) => columns.map(([, , cell]) => shortened(cell(row))));
  const widths = titles.map((title, at) =>
    Math.max(title.length, ...cells.map((it) => it[at]!.length)),
  );
  const pad = (cell: string, at: number): string =>
    columns[at]![1] === "left" ? cell.padEnd(widths[at]!) : cell.padStart(widths[at]!);
  const join = (row: readonly string[]): string => row.map(pad).join("  ").trimEnd();
  const hidden = rows.length - cells.length + more;
  return [
    { text: "" },
    { text: join(titles), style: "bold" },
    ...cells.map((row, at) => ({ text: join(row), style: styleOf(rows[at]!) })),
    ...(hidden > 0 ? [{ text: `and ${amount(hidden)} more`, style: "faint" } as const] : []),
  ];
}

function usageColumns<Row>(
  of: (row: Row) => Record<"used" | "requested", Resources> | null,
): Column<Row>[] {
  return [cpuWords, memoryWords].flatMap(({ key, title, format }) =>
    (["used", "requested"] as const).map((kind): Column<Row> => [
      kind === "used" ? title.toUpperCase() : "REQUESTED",
      "right",
      (row) => (of(row) === null ? "-" : format(of(row)![kind][key])),
    ]),
  );
}

function usageLine(
  { totals, cluster }: Overview,
  { key, title, format }: Words.ResourceWords,
): Line {
  const [used, requested, capacity] = [
    totals.used[key],
    totals.requested[key],
    cluster?.capacity[key],
  ];
  const cellsOf = (part: number): number =>
    Math.round((barWidth * part) / (capacity ?? requested)) || 0;
  const cells = Array.from({ length: barWidth }, (_, at) =>
    at < cellsOf(used) ? "█" : at < cellsOf(requested) ? "░" : "·",
  );
  const of = capacity === undefined ? "" : ` of ${format(capacity)}`;
  return labelled(
    title,
    `${cells.join("")}  ${format(used)}${of} used, ${format(requested)} requested`,
  );
}

function labelled(label: string, text: string, style?: Style): Line {
  return { text: label.padEnd(11) + text, style };
}

function outcomesLine({ outcomes }: Overview, label: string, kind: "sandboxes" | "commands"): Line {
  const seen = outcomes.filter((it) => it[kind] > 0);
  const counts = seen.map((it) => `${amount(it[kind])} ${it.outcome}`).join(", ");
  const style = seen.some((it) => it.platformFault) ? "red" : undefined;
  return labelled(label, `${kind}: ${counts || "none ended"}`, style);
}

function headLines(overview: Overview): Line[] {
  const { atMs, project, notices, totals, longestWaitMs, cluster } = overview;
  const scope = project === null ? "whole cluster" : `project ${project}`;
  const wait = totals.queued > 0 ? ` (longest ${Words.formatWait(longestWaitMs)})` : "";
  const counts = (["running", "paused", "queued"] as const).map(
    (it) => `${amount(totals[it])} ${it}`,
  );
  return [
    { text: `dsec, ${scope}, ${formatTime(atMs)}`, style: "bold" },
    ...notices.map((text) => ({ text, style: "yellow" }) as const),
    ...(cluster === null
      ? []
      : [
          labelled("Gateways", Words.describeStates(cluster.gateways)),
          labelled("Nodes", Words.describeStates(cluster.nodes)),
        ]),
    labelled("Sandboxes", counts.join(", ") + wait),
    usageLine(overview, cpuWords),
    usageLine(overview, memoryWords),
    outcomesLine(overview, "Last hour", "sandboxes"),
    outcomesLine(overview, "", "commands"),
  ];
}

function jobLines({ jobs, moreJobs: more, project }: Overview, shown: number): Line[] {
  const ofProject: Column<JobOverview> = ["PROJECT", "left", (it) => it.project];
  return table<JobOverview>(
    jobs,
    { shown, more },
    (it) => (it.platformFaults > 0 ? "red" : undefined),
    [
      ...(project === null ? [ofProject] : []),
      ["JOB", "left", Words.nameOfJob],
      ["RUNNING", "right", (it) => amount(it.running)],
      ["PAUSED", "right", (it) => amount(it.paused)],
      ["QUEUED", "right", (it) => amount(it.queued)],
      ["ENDED", "right", (it) => amount(it.ended)],
      ["FAULTS", "right", (it) => amount(it.platformFaults)],
      ...usageColumns<JobOverview>((it) => it),
    ],
  );
}

function nodeLines(nodes: readonly NodeInfo[], shown: number): Line[] {
  return table<NodeInfo>(
    nodes.toSorted(Words.byUrgency),
    { shown, more: 0 },
    (it) => stateStyles[it.state],
    [
      ["NODE", "right", (it) => String(it.node)],
      ["NAME", "left", (it) => (it.load?.cloud ? `${it.name} (cloud)` : it.name)],
      ["STATE", "left", Words.describeState],
      ["SANDBOXES", "right", ({ load }) => (load === null ? "-" : amount(load.sandboxes))],
      ...usageColumns<NodeInfo>((it) => it.load),
    ],
  );
}

export function topLines(overview: Overview, { rows, hasColours }: Screen): string[] {
  const head = headLines(overview);
  const nodes = overview.cluster?.nodes ?? [];
  // The two tables share the screen evenly, but for what one of them does not need.
  const room = Math.max(0, rows - head.length - tableFrameRows * (nodes.length > 0 ? 2 : 1));
  const jobRows = Math.min(
    overview.jobs.length,
    Math.max(Math.ceil(room / 2), room - nodes.length),
  );
  const lines = [...head, ...jobLines(overview, jobRows), ...nodeLines(nodes, room - jobRows)];
  return lines
    .slice(0, rows)
    .map(({ text, style }) =>
      hasColours && style ? `\x1b[${codes[style]}m${printable(text)}\x1b[0m` : printable(text),
    );
}
