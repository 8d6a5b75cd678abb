/** Removes from the store what no image, no edge and no recent request needs. */
import type { Line } from "../../link/link.ts";
import { rootKeyOf } from "../../link/roots.ts";
import { type Catalogue, digestsOf } from "../catalogue.ts";
import type { Contents } from "../contents.ts";
import type { Edges } from "../edges.ts";

/** What each edge is asked about in one round. The rest waits for the next. */
const digestsPerRound = 10_000;

export interface CollectionParts {
  readonly catalogue: Catalogue;
  readonly contents: Contents;
  readonly edges: Pick<Edges, "serving" | "lineTo">;
}

/**
 * Any number of gateways may do this at once. Edges hear only of what no image names, so the calls
 * do not grow with the catalogue. Nothing leaves the store unless every edge that is not lost answers.
 */
export async function collect(parts: CollectionParts, graceMs: number): Promise<void> {
  const { catalogue, contents, edges } = parts;
  // First, so that whatever is touched while we look is recent.
  const beforeMs = Date.now() - graceMs;
  const unused = await contents.findUnused(beforeMs);
  const lines = edges.serving().map((node) => edges.lineTo(node));
  const unpacked = lines.map((it) => it.ask("listRoots", undefined));
  const answers = await Promise.allSettled(unpacked);
  const unnamed = new Set(answers.flatMap((it) => (it.status === "fulfilled" ? it.value : [])));
  for await (const definition of catalogue.review()) {
    for (const digest of digestsOf(definition)) unused.delete(digest);
    if (unnamed.size > 0) unnamed.delete(rootKeyOf(definition.layers));
  }

  // What an edge needs is touched below, so that every one gets its turn.
  const digests = [...unused.keys()].slice(0, digestsPerRound);
  const ask = async (line: Line, at: number): Promise<readonly string[]> => {
    const roots = (await unpacked[at]!).filter((key) => !unnamed.has(key));
    return line.ask("keepImages", { roots, digests });
  };
  const needed = new Set<string>();
  for (const answer of await Promise.allSettled(lines.map(ask))) {
    if (answer.status === "fulfilled") for (const digest of answer.value) needed.add(digest);
    else if (digests.length > 0) throw answer.reason;
  }
  await contents.touch([...needed]);
  for (const digest of digests) {
    if (!needed.has(digest)) await contents.remove(unused.get(digest)!, digest, beforeMs);
  }
}
