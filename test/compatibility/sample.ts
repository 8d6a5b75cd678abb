/** Asks a real gateway about a frozen data folder. */
import { asE2bKey } from "../../src/sdk/api/e2b.ts";
import { apiKey, Member } from "../cluster/member.ts";

export interface Question {
  readonly method: string;
  readonly path: string;
  readonly body?: object;
  /** The admin's by default. */
  readonly key?: string;
}

/** With the longest retention, as the sample grows older. */
export function startOn(folder: string, ...flags: string[]): Promise<Member> {
  const set = ["age", "layers", "archive", "audit"].map((it) => `retention.${it}=3650d`);
  return new Member("gateway", { folder, flags, set }).start();
}

export async function ask(
  url: string,
  { method, path, body, key = apiKey }: Question,
): Promise<unknown> {
  const pass = path.startsWith("/v1/")
    ? { authorization: `Bearer ${key}` }
    : { "x-api-key": asE2bKey(key) };
  const headers = { ...pass, "content-type": "application/json" };
  const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  const lines = (await response.text()).trimEnd().split("\n");
  if (!response.ok) throw new Error(`${method} ${path}: ${lines[0]}`);
  const values = lines.map((it): unknown => JSON.parse(it));
  return path.endsWith("/trajectory") ? values : values[0];
}
