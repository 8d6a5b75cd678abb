import type { LossCause } from "../../sim/result.ts";

/** Fixed, so that two reports can be compared: rejections are cool colours, and deaths warm. */
const lossColors: Record<LossCause, string> = {
  "queue-timeout": "#3d7fd9",
  "queue-full": "#6cc3e8",
  quota: "#1f9e89",
  unplaceable: "#8fc85a",
  unconfirmed: "#5a5fb0",
  evicted: "#ee8a2b",
  "kernel-oom": "#d63a3a",
  "own-oom": "#e2bf32",
  expired: "#a8774f",
  failed: "#ee8fb8",
  preempted: "#a560d0",
  "node-lost": "#7c8694",
};

const lossProperties = Object.entries(lossColors).map(([cause, color]) => `--${cause}: ${color};`);

// Chart colours have six hex digits, because the charts append an opacity to them.
export const pageStyle = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #ffffff; --rule: #e3e6eb; --ink: #1b2230; --muted: #586274;
  --blue: #1f66cc; --orange: #cf6a0a; --green: #0f8a6c; --purple: #7d4fc9;
  --good: #116b38; --bad: #b3261e;
  ${lossProperties.join(" ")}
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #101319; --card: #191d26; --rule: #2b313e; --ink: #e6e9ef; --muted: #9ca6b8;
    --blue: #62a4ff; --orange: #f2a044; --green: #3ec9a3; --purple: #b592f5;
    --good: #5fd38d; --bad: #ff8a80;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1240px; margin: 0 auto; padding: 32px clamp(12px, 3vw, 32px);
  background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1, h2, h3, p, dl, dd, ul, figure { margin: 0; }
h1 { margin: 8px 0 12px; font-size: 30px; line-height: 1.2; }
h2 { margin: 32px 0 10px; font-size: 19px; }
h3 { margin-bottom: 2px; font-size: 15px; }
ul { margin-top: 6px; padding-left: 20px; }
li + li { margin-top: 4px; }
dt, footer, .hint, .card p, summary, thead, .detail { color: var(--muted); }
footer, .hint, .card p, .legend, .detail, table, .facts, .card li { font-size: 13.5px; }
footer { margin-top: 32px; }
.hint { margin-top: 16px; }
:focus-visible { outline: 2px solid var(--blue); outline-offset: 2px; }

.badge {
  display: inline-block; margin: 0 6px 4px 0; padding: 1px 10px; border: 1px solid;
  border-radius: 12px; font-size: 13px; font-weight: 600; color: var(--blue);
}
.met { color: var(--good); font-weight: 600; }
.missed { color: var(--bad); font-weight: 600; }
.scenario div { display: grid; grid-template-columns: 7.5em 1fr; }

.card, .tiles > div {
  padding: 14px 16px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card);
  break-inside: avoid;
}
.cards { display: flex; flex-wrap: wrap; gap: 12px; }
.card { flex: 1 1 420px; min-width: 0; }
.card:has(> .facts) { flex-basis: 300px; }
.card:has(> .scroll thead th:nth-child(6)), #balance { flex-basis: 100%; }
.empty { align-content: center; text-align: center; }
figure.card { display: flex; flex-direction: column; }
figcaption { flex: 1; }
.cards:has(details[open]) { align-items: start; }
.tiles { display: grid; grid-template-columns: repeat(4, 1fr); gap: 12px; }
.tiles dt { font-size: 13.5px; }
.tiles .value { font-size: clamp(20px, 2.4vw, 28px); font-weight: 650; line-height: 1.3; }
@media (max-width: 760px) { .tiles { grid-template-columns: repeat(2, 1fr); } }

.facts { margin-top: 6px; }
.facts div { display: flex; justify-content: space-between; gap: 16px; padding: 5px 0; }
.facts div + div, tbody tr { border-top: 1px solid var(--rule); }
.facts dd, td { font-variant-numeric: tabular-nums; white-space: nowrap; }
.scroll { max-height: 440px; margin-top: 4px; overflow: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 5px 0 5px 16px; font-weight: 400; text-align: right; vertical-align: top; }
thead th { position: sticky; top: 0; background: var(--card); white-space: nowrap; }
th:first-child { min-width: 8em; padding-left: 0; text-align: left; }
details thead th { white-space: normal; overflow-wrap: normal; }
summary { width: fit-content; font-size: 12.5px; cursor: pointer; }

.legend { display: flex; flex-wrap: wrap; gap: 0 16px; margin-top: 6px; }
.legend label { display: flex; align-items: center; min-height: 24px; cursor: pointer; }
.legend input, .swatch {
  display: inline-block; width: 12px; height: 12px; margin: 0 6px -1px 0; border-radius: 3px;
  background: var(--series); appearance: none; print-color-adjust: exact;
}
.legend .line input { height: 3px; }
.legend .limit input { height: 0; border-top: 2px dashed; border-radius: 0; background: none; }
.legend label:has(:not(:checked)) { color: var(--muted); text-decoration: line-through; }
.plot { position: relative; height: 240px; overflow: hidden; }
.u-select { background: #8888883d; }
.readout {
  position: absolute; top: 8px; left: 68px; z-index: 1; display: none; padding: 5px 9px;
  border: 1px solid var(--rule); border-radius: 6px; background: var(--card);
  font-size: 12.5px; white-space: pre; pointer-events: none;
}
.readout::first-line { font-weight: 600; }
.readout[data-side="right"] { right: 22px; left: auto; }
.plot:hover .readout:not(:empty) { display: block; }

@media (scripting: none) { .plot, .legend, .gestures { display: none; } }
@media (hover: none) { .gestures { display: none; } }
@media print {
  body { padding: 0; background: none; }
  h2 { break-after: avoid; }
  details:not([open]), .gestures { display: none; }
  .scroll { max-height: none; }
}
`;
