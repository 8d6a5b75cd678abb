/** Runs in the browser. It makes elements of text, and never parses markup. */

// TypeScript's DOM library would put `name`, `event` and `window` in scope in the whole project.
export interface PageNode {
  textContent: string;
  className: string;
  hidden: boolean;
  value: string;
  readonly childNodes: ArrayLike<PageNode>;
  readonly style: { setProperty(name: string, value: string): void };
  append(...children: (PageNode | string)[]): void;
  replaceChildren(...children: PageNode[]): void;
  replaceWith(other: PageNode): void;
  cloneNode(): PageNode;
  isEqualNode(other: PageNode): boolean;
  setAttribute(name: string, value: string): void;
  focus(): void;
  addEventListener(type: string, listener: (event: { preventDefault(): void }) => void): void;
}

declare const document: {
  readonly hidden: boolean;
  getElementById(id: string): PageNode;
  createElement(tag: string): PageNode;
};

export type Child = PageNode | string | false;

export function byId(id: string): PageNode {
  return document.getElementById(id);
}

export function isPageHidden(): boolean {
  return document.hidden;
}

/** `kind` is a tag with its classes, such as `td.amount`. */
export function element(kind: string, ...children: Child[]): PageNode {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag!);
  if (classes.length > 0) made.className = classes.join(" ");
  made.append(...children.filter((it) => it !== false));
  return made;
}

export function having(node: PageNode, attributes: Record<string, string>): PageNode {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Replaces only what differs, so that scrolling, focus and a selection outlast a refresh. */
export function show(parent: PageNode, wanted: readonly PageNode[]): void {
  const shown = Array.from(parent.childNodes);
  if (shown.length !== wanted.length) return parent.replaceChildren(...wanted);
  wanted.forEach((next, at) => {
    const old = shown[at]!;
    if (old.isEqualNode(next)) return;
    if (old.cloneNode().isEqualNode(next.cloneNode())) show(old, Array.from(next.childNodes));
    else old.replaceWith(next);
  });
}
