export const style = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #ffffff; --rule: #e3e6eb; --ink: #1b2230; --muted: #586274;
  --track: #eceef2; --used: #1f66cc; --requested: #b4cff3;
  --good: #13804a; --wary: #a85c00; --bad: #b3261e;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #101319; --card: #191d26; --rule: #2b313e; --ink: #e6e9ef; --muted: #9ca6b8;
    --track: #262c38; --used: #62a4ff; --requested: #2f4d78;
    --good: #5fd38d; --wary: #f2b054; --bad: #ff8a80;
  }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body {
  max-width: 1320px; margin: 0 auto; padding: 20px clamp(12px, 3vw, 32px) 40px;
  background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
h1, h2, p { margin: 0; }
h1 { font-size: 22px; letter-spacing: -0.02em; }
h2 { font-size: 15px; }
:focus-visible { outline: 2px solid var(--used); outline-offset: 2px; }
.muted, small, th, .empty { color: var(--muted); }
.bad { color: var(--bad); font-weight: 600; }

header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 14px; }
body > header { margin-bottom: 16px; }
#scope { flex: 1 1 auto; min-width: 0; overflow-wrap: anywhere; font-size: 15px; }
button, input {
  padding: 5px 12px; border: 1px solid var(--rule); border-radius: 6px;
  background: var(--card); color: inherit; font: inherit;
}
button { cursor: pointer; }
button:hover { border-color: var(--used); }
form.card { display: grid; gap: 12px; max-width: 400px; margin: 14vh auto 0; padding: 24px; }
form input, form button { padding: 9px 12px; }
form input { border-color: var(--muted); }
form button { border: 0; background: var(--used); color: var(--card); font-weight: 600; }
label { font-size: 17px; font-weight: 600; }

main, .notices, .tiles, .pair { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; }
.stale { opacity: 0.5; }
.notices:empty, #trouble:empty, #refusal:empty { display: none; }
.notice {
  padding: 9px 14px; border-left: 3px solid var(--wary); border-radius: 6px;
  background: color-mix(in srgb, var(--wary) 13%, var(--card));
}
#trouble { --wary: var(--bad); margin-bottom: 12px; }
.card { padding: 14px 16px; border: 1px solid var(--rule); border-radius: 10px; background: var(--card); }
.card header { justify-content: space-between; margin-bottom: 6px; }
.tiles { grid-template-columns: 1fr 1fr 1.4fr 1.4fr 1.1fr; }
.tile h2 { color: var(--muted); font-size: 13px; font-weight: 500; }
.tile .value { font-size: 27px; font-weight: 650; line-height: 1.35; }
.tile small { display: inline-block; white-space: pre; font-size: 14px; font-weight: 400; }
.tile .muted { font-size: 13px; }
.tile .bar { height: 8px; margin-top: 8px; }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); align-items: start; }
@media (max-width: 1080px) { .tiles { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); } }

.scroll { max-height: 420px; overflow: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 6px 10px; text-align: left; white-space: nowrap; }
th { position: sticky; top: 0; z-index: 1; background: var(--card); font-size: 12.5px; font-weight: 500; }
td { border-top: 1px solid var(--rule); }
tr > :first-child { padding-left: 0; }
.amount { text-align: right; }
.amount:first-child { width: 1%; }
.wide { width: 20%; padding-left: 24px; }
.name bdi { display: inline-block; max-width: 250px; overflow: hidden; text-overflow: ellipsis; vertical-align: bottom; }
.empty { padding: 18px 0; text-align: center; }
.usage { font-size: 12.5px; }
.bar { position: relative; height: 5px; margin-top: 2px; border-radius: 4px; background: var(--track); overflow: hidden; }
.bar i { position: absolute; inset: 0 auto 0 0; width: var(--fill); border-radius: 4px; }
.requested { background: var(--requested); }
.used { background: var(--used); }
.tag { margin-left: 8px; padding: 0 7px; border: 1px solid; border-radius: 9px; font-size: 11.5px; font-weight: 500; }
.tag:not(.bad) { color: var(--muted); }

.ready { --state: var(--good); }
.draining, .restarting, .no-database { --state: var(--wary); }
.unreachable, .lost { --state: var(--bad); }
.state::before {
  content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 7px;
  border-radius: 50%; background: var(--state);
}
.map { display: flex; flex-wrap: wrap; gap: 3px; margin: 8px 0; }
.map i {
  width: 12px; height: 24px; border-radius: 2px;
  background: linear-gradient(to top, var(--used) var(--fill), var(--track) var(--fill));
}
.map i:not(.ready) { --used: var(--state); box-shadow: inset 0 0 0 1.5px var(--state); }
`;
