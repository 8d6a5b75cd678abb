/** YAML or JSON text to a written tree, with aliases and merge keys resolved. */
import { type Alias, isAlias, isScalar, isSeq, type ParsedNode, type YAMLMap } from "yaml";
import { maxNestingDepth, maxValueCount } from "./limits.ts";
import { parseSyntax, type Syntax } from "./syntax.ts";
import { type Entry, type Origin, refuse, tooDeep, tooManyValues } from "./written.ts";
import type { Written } from "./written.ts";

/** An alias shares its anchor's tree, so the expanded size is counted without being built. */
interface Anchored {
  readonly written: Written;
  readonly valueCount: number;
  readonly height: number;
}

function heightOf(written: Written): number {
  if (written.kind !== "list" && written.kind !== "map") return 0;
  const children = written.kind === "list" ? written.items : written.entries.map((it) => it.value);
  return 1 + children.reduce((height, it) => Math.max(height, heightOf(it)), 0);
}

function mergedEntries(source: Written): Entry[] {
  return (source.kind === "list" ? source.items : [source]).flatMap((it) =>
    it.kind === "map"
      ? it.entries.map((entry) => ({ ...entry, merged: true }))
      : refuse(source.origin.label, '"<<" takes a map or a list of maps, such as *defaults'),
  );
}

class TreeBuilder {
  private readonly anchors = new Map<string, Anchored>();
  private readonly originAt: Syntax["originAt"];
  private valueCount = 0;

  constructor(originAt: Syntax["originAt"]) {
    this.originAt = originAt;
  }

  /** `depth` counts the maps and lists around the node. */
  build(node: ParsedNode | null, origin: Origin, depth: number): Written {
    if (isAlias(node)) return this.expand(node, origin, depth);
    const countBefore = this.valueCount;
    this.count(1, origin);
    const written = this.convert(node, origin, depth);
    if (node?.anchor !== undefined) {
      const valueCount = this.valueCount - countBefore;
      this.anchors.set(node.anchor, { written, valueCount, height: heightOf(written) });
    }
    return written;
  }

  private count(valueCount: number, origin: Origin): void {
    this.valueCount += valueCount;
    if (this.valueCount <= maxValueCount) return;
    refuse(origin.label, tooManyValues + (this.anchors.size > 0 ? " once aliases expand" : ""));
  }

  private expand({ source }: Alias, origin: Origin, depth: number): Written {
    const anchored =
      this.anchors.get(source) ??
      refuse(origin.label, `*${source} needs a whole value marked &${source} above it, or quotes`);
    this.count(anchored.valueCount, origin);
    if (depth + anchored.height > maxNestingDepth) refuse(origin.label, tooDeep);
    return { ...anchored.written, origin };
  }

  private convert(node: Exclude<ParsedNode, Alias> | null, origin: Origin, depth: number): Written {
    if (node === null) return { kind: "scalar", origin, value: null, text: "" };
    if (isScalar(node)) {
      // The core schema makes no other kind of scalar.
      const value = node.value as string | number | boolean | null;
      return { kind: "scalar", origin, value, text: node.source };
    }
    if (depth >= maxNestingDepth) refuse(origin.label, tooDeep);
    if (!isSeq(node)) return { kind: "map", origin, entries: this.entries(node, depth + 1) };
    const items = node.items.map((it) => this.build(it, this.originAt(it.range[0]), depth + 1));
    return { kind: "list", origin, items };
  }

  private entries(map: YAMLMap.Parsed, depth: number): Entry[] {
    const own: Entry[] = [];
    const merged: Entry[][] = [];
    for (const pair of map.items) {
      // A value is placed at its key, since a nested map starts only on the line below.
      const origin = this.originAt(pair.key.range[0]);
      const key = this.build(pair.key, origin, depth);
      if (key.kind !== "scalar") refuse(origin.label, "a key must be text, not a list or a map");
      this.valueCount--;
      const value = this.build(pair.value, origin, depth);
      if (key.text === "<<") merged.push(mergedEntries(value));
      else own.push({ key: key.text, value });
    }
    return own.concat(merged.flat());
  }
}

/** Undefined if the text holds nothing but comments. The root keeps `origin`, without a line. */
export function parseYaml(text: string, origin: Origin): Written | undefined {
  const { root, originAt } = parseSyntax(text, origin);
  return root === null ? undefined : new TreeBuilder(originAt).build(root, origin, 0);
}
