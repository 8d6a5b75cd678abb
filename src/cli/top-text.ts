/** An overview as lines for a terminal. Only the colours that are added here are escapes. */
import * as Words from "../runtime/gateway/dashboard/words.ts";
import type { NodeInfo, Resources } from "../sdk/api/nodes.ts";
import type { JobOverview, Overview } from "../sdk/api/overview.ts";
import { formatTime, printable } from "./print.ts";

const { formatAmount: amount, cpuWords, memoryWords } = Words;
const barWidth = 20;
const nameWidth = 32;
const leastNameWidth = 8;
const gap = "  ";
const expendable = ["ENDED", "PAUSED"];
// A blank line, the titles, and a line that says what is left out.
const tableFrameRows = 3;
const codes = { bold: 1, faint: 2, red: 31, yellow: 33 };

type Style = keyof typeof codes;
type Column<Row> = readonly [title: string, side: "left" | "right", cell: (row: Row) => string];

interface Line {
  readonly text: string;
  readonly style?: Style | undefined;
}

/** A column's cells, with its title as the first. */
interface Laid {
  readonly title: string;
  readonly side: "left" | "right";
  readonly cells: readonly string[];
  width: number;
}

interface Room {
  readonly shown: number;
  readonly screenWidth: number;
}

export interface Screen {
  /** Infinity leaves nothing out. */
  readonly rows: number;
  readonly columns: number;
  readonly hasColours: boolean;
}

const stateStyles: Record<NodeInfo["state"], Style | undefined> = {
  ...{ ready: undefined, draining: "yellow", restarting: "yellow" },
  ...{ unreachable: "red", lost: "red" },
};

function shortened(text: string, width: number): string {
  const characters = [...printable(text)];
  return characters.length > width
    ? `${characters.slice(0, width - 1).join("")}…`
    : characters.join("");
}

/** On a narrow screen some columns go, and then names shrink, so that use and requests stay. */
function fitted(all: readonly Laid[], screenWidth: number): Laid[] {
  let kept = [...all];
  const excess = (): number =>
    kept.reduce((sum, it) => sum + it.width + gap.length, -gap.length) - screenWidth;
  for (const title of expendable) if (excess() > 0) kept = kept.filter((it) => it.title !== title);
  const names = kept.filter(({ side }) => side === "left");
  while (excess() > 0) {
    const widest = names.reduce((a, b) => (b.width > a.width ? b : a));
    if (widest.width <= leastNameWidth) break;
    widest.width--;
  }
  return kept;
}

function table<Row>(
  rows: readonly Row[],
  { shown, more, screenWidth }: Room & { readonly more: number },
  styleOf: (row: Row) => Style | undefined,
  columns: readonly Column<Row>[],
): Line[] {
  if (rows.length === 0) return [];
  const listed = rows.slice(0, shown);
  const all = columns.map(([title, side, cell]): Laid => {
    const cells = [title, ...listed.map((row) => shortened(cell(row), nameWidth))];
    return { title, side, cells, width: Math.max(...cells.map((it) => it.length)) };
  });
  const kept = fitted(all, screenWidth);
  const textOf = (at: number): string =>
    kept
      .map(({ side, cells, width }) =>
        side === "left" ? shortened(cells[at]!, width).padEnd(width) : cells[at]!.padStart(width),
      )
      .join(gap)
      .trimEnd();
  const hidden = rows.length - listed.length + more;
  return [
    { text: "" },
    { text: textOf(0), style: "bold" },
    ...listed.map((row, at) => ({ text: textOf(at + 1), style: styleOf(row) })),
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

function jobLines({ jobs, moreJobs: more, project }: Overview, room: Room): Line[] {
  const ofProject: Column<JobOverview> = ["PROJECT", "left", (it) => it.project];
  return table<JobOverview>(
    jobs,
    { ...room, more },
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

function nodeLines(nodes: readonly NodeInfo[], room: Room): Line[] {
  return table<NodeInfo>(
    nodes.toSorted(Words.byUrgency),
    { ...room, more: 0 },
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

export function topLines(overview: Overview, { rows, columns, hasColours }: Screen): string[] {
  const head = headLines(overview);
  const nodes = overview.cluster?.nodes ?? [];
  // The two tables share the screen evenly, but for what one of them does not need.
  const room = Math.max(0, rows - head.length - tableFrameRows * (nodes.length > 0 ? 2 : 1));
  const jobRows = Math.min(
    overview.jobs.length,
    Math.max(Math.ceil(room / 2), room - nodes.length),
  );
  const lines = [
    ...head,
    ...jobLines(overview, { shown: jobRows, screenWidth: columns }),
    ...nodeLines(nodes, { shown: room - jobRows, screenWidth: columns }),
  ];
  return lines.slice(0, rows).map(({ text, style }) => {
    const cut = shortened(text, columns);
    return hasColours && style ? `\x1b[${codes[style]}m${cut}\x1b[0m` : cut;
  });
}
