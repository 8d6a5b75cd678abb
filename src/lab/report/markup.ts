/** HTML in which every interpolated string is text, so that forgetting to escape is impossible. */
export interface Markup {
  readonly source: string;
}

export type Content = string | number | Markup | readonly Content[];

function toSource(content: Content): string {
  if (typeof content === "number") return String(content);
  if (typeof content === "string") {
    return content.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  }
  return "source" in content ? content.source : content.map(toSource).join("");
}

export function markup(parts: TemplateStringsArray, ...values: readonly Content[]): Markup {
  return { source: parts.map((part, index) => part + toSource(values[index] ?? "")).join("") };
}

/** For our own scripts and styles. Never for anything that a user wrote. */
export function trusted(source: string): Markup {
  return { source };
}

/** JSON for a script element, which only a `<` can end or put into a comment. */
export function embedJson(value: unknown): Markup {
  return trusted(JSON.stringify(value).replaceAll("<", "\\u003c"));
}

/** The first cell of each row names it. The wrapper takes focus so that a keyboard can scroll it. */
export function table(
  label: string,
  headings: readonly string[],
  rows: readonly (readonly Content[])[],
): Markup {
  const head = headings.map((heading) => markup`<th scope="col">${heading}</th>`);
  const body = rows.map(([name = "", ...cells]) => {
    const values = cells.map((cell) => markup`<td>${cell}</td>`);
    return markup`<tr><th scope="row">${name}</th>${values}</tr>\n`;
  });
  return markup`<div class="scroll" role="group" aria-label="${label}" tabindex="0">
<table><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table></div>`;
}

export type Fact = readonly [term: string, value: string];

export function factList(className: string, facts: readonly Fact[]): Markup {
  const items = facts.map(([term, value]) => markup`<div><dt>${term}</dt><dd>${value}</dd></div>`);
  return markup`<dl class="${className}">${items}</dl>`;
}

export function card(title: string, body: Content): Markup {
  return markup`<div class="card"><h3>${title}</h3>${body}</div>\n`;
}

export function notesCard(notes: readonly string[]): Markup[] {
  if (notes.length === 0) return [];
  return [card("Notes", markup`<ul>${notes.map((note) => markup`<li>${note}</li>`)}</ul>`)];
}

/** Left out when it has nothing to hold. */
export function section(title: string, cards: readonly Markup[]): Content {
  if (cards.length === 0) return "";
  return markup`<section><h2>${title}</h2><div class="cards">${cards}</div></section>\n`;
}

/** The start of a page, up to its body. `policy` is its Content-Security-Policy. */
export function pageHead(title: string, policy: Content, style: Markup): Markup {
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="data:,">
<style>${style}</style>
</head>`;
}
