/** The shape of the routes of E2B's control plane. */
import type { Permission } from "../../../sdk/api/permissions.ts";
import { problem } from "../../problem.ts";
import type { Exchange } from "../http/exchange.ts";
import type { Services } from "../services.ts";
import { Reach } from "./patience.ts";
import { unlessEnded } from "./descriptions.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";

export interface Call extends Exchange {
  readonly services: Services;
  readonly apiKey: string;
  /** What stands in the path for each `*`. */
  readonly names: readonly string[];
}

export type Answer = readonly [status: number, body?: unknown];

export interface ControlRoute {
  readonly action: string;
  readonly method: string;
  readonly pattern: RegExp;
  readonly needs: Permission;
  readonly answer: (call: Call) => Promise<Answer>;
}

/** `request` is such as `POST (/v2)?/sandboxes/*`. Old SDKs do not escape a slash in a name. */
export function route(
  action: string,
  request: string,
  needs: Permission,
  answer: ControlRoute["answer"],
): ControlRoute {
  const [method = "", path = ""] = request.split(" ");
  const name = path.includes("/sandboxes") ? "([^/]+)" : "(.+)";
  const pattern = new RegExp(`^${path.replaceAll("(", "(?:").replaceAll("*", name)}$`);
  return { action: `e2b.${action}`, method, pattern, needs, answer };
}

/** For what concerns a whole project. */
export function projectOf({ caller }: Call): string {
  if (caller.rollout === undefined) return caller.project;
  throw problem("forbidden", "a rollout's key has no templates, snapshots or forks on this API");
}

/** The sandbox that the path names, unless it has ended. */
export async function sandboxOf(call: Call): Promise<[Reach, SandboxInfo]> {
  const reach = new Reach(call.services.edges, call.caller, call.names[0]!, call.isWanted);
  return [reach, unlessEnded(await reach.ask("inspect", {}))];
}
