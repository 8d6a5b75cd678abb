/** Undoes what word processors, chat and web pages do to YAML. No line changes its number. */

const oddSpace = /[\u00a0\u2000-\u200a\u202f\u205f\u3000\f]/g;
const invisible = /[\u200b\u200e\u200f\u2060\ufeff]/g;

// A quote counts only around a whole key or value: `the “big” pool` and `Bob’s` are plain text.
const atStart = String.raw`(?<=(?:^|[:,[{]|^\s*-\s)\s*)`;
const atEnd = String.raw`(?=\s*(?:$|[:,\]}#]))`;
const straight = String.raw`"(?:[^"\\]|\\.)*"|'[^']*'`;
const curly = String.raw`[“”„"][^“”„"]*[“”"]|[‘’‚'][^‘’‚']*[‘’']`;
const quoted = new RegExp(`(?=["'“”„‘’‚])${atStart}(?:(${straight})|${curly}${atEnd})`, "g");

const markdownFence = /^```\w*\s*$/;
const blockScalarHeader = /(?:^|\s)[|>][+\-\d]{0,2}(?:\s+#.*|\s*)$/;

function plainSpaces(text: string): string {
  return text.replace(oddSpace, " ").replace(invisible, "");
}

/** JSON as editors save it can hold `//` comments, which YAML would take for a part of a key. */
function tidyUnquoted(text: string): string {
  return plainSpaces(text).replace(/(?<=^|[,{[])\s*\/\/(?=\s|$)/, " #");
}

function tidyLine(line: string): string {
  if (markdownFence.test(line)) return "";
  let tidy = "";
  let end = 0;
  for (const match of line.matchAll(quoted)) {
    tidy += tidyUnquoted(line.slice(end, match.index));
    tidy += match[1] ?? JSON.stringify(match[0].slice(1, -1));
    end = match.index + match[0].length;
  }
  return (tidy + tidyUnquoted(line.slice(end))).replace(/^(\s*)[–—•](?=\s)/, "$1-");
}

/** Text in straight quotes and in `|` or `>` blocks is the user's own, and stays as it is. */
export function tidyTypography(text: string): string {
  let blockIndent = Infinity;
  const lines = text.split(/\r\n?|\n/).map((line) => {
    const indent = line.search(/\S|$/);
    if (indent === line.length) return blockIndent === Infinity ? "" : line;
    if (indent > blockIndent) return plainSpaces(line.slice(0, indent)) + line.slice(indent);
    const tidy = tidyLine(line);
    // The block belongs to the key, which stands after any list dashes.
    const keyIndent = /^[\s-]*[|>]/.test(tidy) ? indent : tidy.search(/[^\s-]|$/);
    blockIndent = blockScalarHeader.test(tidy) && tidy[indent] !== "#" ? keyIndent : Infinity;
    return tidy;
  });
  return lines.join("\n");
}

export function hasTabIndent(text: string): boolean {
  return /^ *\t/m.test(text);
}

export function expandTabIndent(text: string, tabWidth: number): string {
  return text.replace(/^[ \t]+/gm, (indent) => {
    let columns = 0;
    for (const it of indent) columns += it === "\t" ? tabWidth - (columns % tabWidth) : 1;
    return " ".repeat(columns);
  });
}
