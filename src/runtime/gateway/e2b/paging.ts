/** E2B pages its lists by time, with a token that says where the last page ended. */
import type { ServerResponse } from "node:http";
import { fieldProblem } from "../../problem.ts";
import { countOf } from "./wire.ts";

const [defaultLimit, maxLimit] = [100, 1000];

export type PageQuery = Partial<Record<"limit" | "nextToken" | "order", string>>;

/** `rankOf` is unique, and sorts by age as text. */
export function pageOf<A>(
  all: readonly A[],
  rankOf: (item: A) => string,
  { limit: asked, nextToken, order = "desc" }: PageQuery,
  response: ServerResponse,
): A[] {
  if (order !== "asc" && order !== "desc") throw fieldProblem("order", "expected asc or desc");
  const limit = Math.min(maxLimit, countOf("limit", asked, defaultLimit) || defaultLimit);
  const precedes = (a: string, b: string): boolean => (order === "asc" ? a < b : a > b);
  const last = nextToken && Buffer.from(nextToken, "base64url").toString();
  if (last && !/^\d{15} /.test(last)) throw fieldProblem("nextToken", "is not from this API");
  const left = all
    .map((item) => ({ item, rank: rankOf(item) }))
    .filter(({ rank }) => !last || precedes(last, rank))
    .sort((a, b) => (precedes(a.rank, b.rank) ? -1 : 1));
  if (left.length > limit) {
    response.setHeader("x-next-token", Buffer.from(left[limit - 1]!.rank).toString("base64url"));
  }
  return left.slice(0, limit).map(({ item }) => item);
}

export function rankOf(atMs: number, name: string): string {
  return `${String(atMs).padStart(15, "0")} ${name}`;
}
