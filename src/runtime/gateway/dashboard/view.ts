/** Runs in the browser: an overview as elements. */
import type { GatewayInfo, NodeInfo, NodeList, Resources } from "../../../sdk/api/nodes.ts";
import type { JobOverview, Overview } from "../../../sdk/api/overview.ts";
import { type Child, element, having, type PageNode } from "./dom.ts";
import * as Words from "./words.ts";

const { formatAmount: amount, cpuWords, memoryWords } = Words;

interface Usage {
  readonly used: Resources;
  readonly requested: Resources;
  /** Without it, a bar is as long as the request. */
  readonly capacity?: Resources | undefined;
}

type Column<Row> = readonly [title: string, kind: string, cell: (row: Row) => Child];

function share(part: number, whole: number): number {
  return whole > 0 ? Math.min(1, part / whole) : 0;
}

function filled(kind: string, fill: number): PageNode {
  const node = element(kind);
  node.style.setProperty("--fill", `${(100 * fill).toFixed(1)}%`);
  return node;
}

function bar({ used, requested, capacity }: Usage, { key }: Words.ResourceWords): PageNode {
  const whole = (capacity ?? requested)[key];
  const parts = [
    filled("i.requested", share(requested[key], whole)),
    filled("i.used", share(used[key], whole)),
  ];
  return element("div.bar", ...parts);
}

function usageCell(usage: Usage | null, words: Words.ResourceWords): Child {
  if (usage === null) return "";
  const { key, format } = words;
  const limits = [usage.requested, usage.capacity].flatMap((it) =>
    it ? [` / ${format(it[key])}`] : [],
  );
  return element(
    "div.usage",
    format(usage.used[key]),
    element("span.muted", limits.join("")),
    bar(usage, words),
  );
}

function tile(id: string, title: string, value: Child, ...details: Child[]): PageNode {
  const parts = [element("h2", title), element("p.value", value), ...details];
  return having(element("section.card.tile", ...parts), { id });
}

function usageTile(usage: Usage, words: Words.ResourceWords): PageNode {
  const { key, title, format } = words;
  const { used, requested, capacity } = usage;
  const of = element("small", capacity ? ` of ${format(capacity[key])}` : "");
  const ratio = capacity?.[key] ? `, ${amount(requested[key] / capacity[key])}× capacity` : "";
  const value = element("span", format(used[key]), of);
  const detail = element("p.muted", `${format(requested[key])} requested${ratio}`);
  return tile(key, `${title} used`, value, detail, bar(usage, words));
}

function tiles({ totals, longestWaitMs, cluster }: Overview): PageNode {
  const { running, paused, queued, ended, platformFaults } = totals;
  const usage = { ...totals, capacity: cluster?.capacity };
  const detail = (text: string): PageNode => element("p.muted", text);
  const waiting =
    queued === 0 ? "Nothing waits" : `Longest wait ${Words.formatWait(longestWaitMs)}`;
  return element(
    "div.tiles",
    tile("running", "Sandboxes running", amount(running), detail(`${amount(paused)} paused`)),
    tile("queued", "Queued", amount(queued), detail(waiting)),
    usageTile(usage, cpuWords),
    usageTile(usage, memoryWords),
    tile(
      "faults",
      "Platform faults",
      faults(platformFaults),
      detail(`Last hour, ${amount(ended)} ended`),
    ),
  );
}

function faults(count: number): PageNode {
  return element(count > 0 ? "span.bad" : "span", amount(count));
}

function table<Row>(
  rows: readonly Row[],
  empty: string,
  columns: readonly Column<Row>[],
): PageNode {
  if (rows.length === 0) return element("p.empty", empty);
  const head = element("tr", ...columns.map(([title, kind]) => element(`th.${kind}`, title)));
  const body = rows.map((row) =>
    element("tr", ...columns.map(([, kind, cell]) => element(`td.${kind}`, cell(row)))),
  );
  const whole = element("table", element("thead", head), element("tbody", ...body));
  return having(element("div.scroll", whole), { tabindex: "0" });
}

function card(id: string, title: string, note: string, ...content: Child[]): PageNode {
  const head = element("header", element("h2", title), element("p.muted", note));
  return having(element("section.card", head, ...content), { id });
}

/** Isolated, so that a name cannot turn the text around it. */
function named(text: string, kind = "bdi"): PageNode {
  return having(element(kind, text), { title: text });
}

function jobsCard({ jobs, moreJobs, project }: Overview): PageNode {
  const ofProject: Column<JobOverview> = ["Project", "name", (it) => named(it.project)];
  const note = moreJobs > 0 ? `The largest, and ${amount(moreJobs)} more` : "Used / requested";
  return card(
    "jobs",
    "Jobs",
    note,
    table<JobOverview>(jobs, "No sandbox has run in the last hour.", [
      ["Job", "name", (it) => named(Words.nameOfJob(it), it.job ? "bdi" : "bdi.muted")],
      ...(project === null ? [ofProject] : []),
      ["Running", "amount", (it) => amount(it.running)],
      ["Paused", "amount", (it) => amount(it.paused)],
      ["Queued", "amount", (it) => amount(it.queued)],
      ["Cores", "wide", (it) => usageCell(it, cpuWords)],
      ["Memory", "wide", (it) => usageCell(it, memoryWords)],
      ["Ended", "amount", (it) => amount(it.ended)],
      ["Faults", "amount", (it) => faults(it.platformFaults)],
    ]),
  );
}

function outcomesCard({ outcomes }: Overview): PageNode {
  const count = (value: number): string => (value === 0 ? "" : amount(value));
  return card(
    "outcomes",
    "Outcomes",
    "Last hour",
    table(outcomes, "Nothing has ended.", [
      [
        "Outcome",
        "text",
        (it) =>
          element(
            "span",
            it.outcome,
            it.platformFault && element("span.tag.bad", "platform fault"),
          ),
      ],
      ["Sandboxes", "amount", (it) => count(it.sandboxes)],
      ["Commands", "amount", (it) => count(it.commands)],
    ]),
  );
}

function stateMark(state: string, text: string): PageNode {
  return element(`span.state.${state}`, text);
}

/** One cell for each node, filled as its memory is. */
function nodeMap(nodes: readonly NodeInfo[]): PageNode {
  const cells = nodes.map((it) => {
    const fill = it.load === null ? 0 : share(it.load.used.memoryMiB, it.load.capacity.memoryMiB);
    const title = `${it.name}: ${Words.describeState(it)}, ${Math.round(100 * fill)}% of its memory used`;
    return having(filled(`i.${it.state}`, fill), { title });
  });
  return having(element("div.map", ...cells), { "aria-hidden": "true" });
}

function nodesCard({ nodes, gateways }: NodeList): PageNode {
  const note = `${Words.describeStates(nodes)}. Cells show memory; bars, used / requested / capacity`;
  const rows = nodes.toSorted(Words.byUrgency);
  return card(
    "nodes",
    "Nodes",
    note,
    nodeMap(nodes),
    table<NodeInfo>(rows, "No edge has joined yet.", [
      ["Node", "amount", (it) => String(it.node)],
      [
        "Name",
        "name",
        (it) =>
          element("span", named(it.name), it.load?.cloud === true && element("span.tag", "cloud")),
      ],
      ["State", "text", (it) => stateMark(it.state, Words.describeState(it))],
      ["Sandboxes", "amount", (it) => (it.load === null ? "" : amount(it.load.sandboxes))],
      ["Cores", "wide", (it) => usageCell(it.load, cpuWords)],
      ["Memory", "wide", (it) => usageCell(it.load, memoryWords)],
      ["Gateways", "amount", (it) => `${it.gateways.length} of ${gateways.length}`],
      ["Epoch", "amount", (it) => String(it.epoch)],
      ["Version", "text", (it) => it.version],
    ]),
  );
}

function gatewaysCard({ gateways }: NodeList): PageNode {
  return card(
    "gateways",
    "Gateways",
    Words.describeStates(gateways),
    table<GatewayInfo>(gateways, "", [
      ["Address", "name", (it) => named(it.url ?? "This one")],
      ["State", "text", (it) => stateMark(it.state, it.state)],
      ["Nodes", "amount", (it) => amount(it.nodes)],
      ["Version", "text", (it) => it.version ?? ""],
    ]),
  );
}

export function viewOf(overview: Overview): PageNode[] {
  const { notices, cluster } = overview;
  return [
    element("div.notices", ...notices.map((it) => element("p.notice", it))),
    tiles(overview),
    jobsCard(overview),
    ...(cluster === null ? [] : [nodesCard(cluster)]),
    element("div.pair", outcomesCard(overview), cluster !== null && gatewaysCard(cluster)),
  ];
}
