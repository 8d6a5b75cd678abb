import { createHash } from "node:crypto";
import { reportScript, reportStyle } from "./assets.ts";
import { type Content, markup, pageHead, trusted } from "./markup.ts";

/** One HTML page that holds all that its charts need. */
export function chartPage(title: string, header: Content, main: Content, footer: Content): string {
  const script = reportScript();
  const scriptHash = createHash("sha256").update(script).digest("base64");
  // The browser itself then enforces that the page fetches nothing and runs only our script.
  const policy = `default-src 'none'; script-src 'sha256-${scriptHash}'; style-src 'unsafe-inline'; img-src data:`;
  return markup`${pageHead(title, policy, trusted(reportStyle()))}
<body>
${header}
<main>
<noscript><p class="hint">The charts need JavaScript. Their values are in the tables.</p></noscript>
${main}
</main>
<footer>
${footer}
<p>Charts by uPlot, under the MIT licence, whose notice is in this file's source.</p>
</footer>
<script>${trusted(script)}</script>
</body>
</html>
`.source;
}
