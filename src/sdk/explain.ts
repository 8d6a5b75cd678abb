import type { Explanation } from "./api/explanations.ts";
import { clusterOf } from "./clusters/ids.ts";
import type { Clusters } from "./clusters/spill.ts";
import { hasCode } from "./error.ts";
import { type Query, segment, withQuery } from "./options.ts";

/** A create that has spilled is known to several clusters. The one that placed it comes first. */
export async function explainIn(
  clusters: Clusters,
  id: string,
  query: Query,
): Promise<Explanation> {
  const ask = (name: string): { method: string; path: string } => ({
    method: "GET",
    path: withQuery(`/explanations/${segment("id", name)}`, query),
  });
  const [call, isSandbox] = [ask(id), /^sb-[\d-]+@/.test(id)];
  const home = clusters.find((it) => isSandbox && it.settings.cluster === clusterOf(id));
  if (home !== undefined) return home.json(ask(id.slice(0, id.indexOf("@"))));

  const found: Explanation[] = [];
  const errors: unknown[] = [];
  for (const answer of await Promise.allSettled(clusters.map((it) => it.json<Explanation>(call)))) {
    if (answer.status === "fulfilled") found.push(answer.value);
    else errors.push(answer.reason);
  }
  if (found.length === 0) throw errors.find((it) => !hasCode(it, "not-found")) ?? errors[0];
  return found.find(({ create }) => create?.sandboxes.length) ?? found[0]!;
}
