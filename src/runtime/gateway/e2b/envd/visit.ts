/** One request to what E2B runs inside each sandbox: who asks, of which sandbox, as which user. */
import * as Schema from "effect/Schema";
import type { IncomingMessage, ServerResponse } from "node:http";
import { posix } from "node:path";
import { Name } from "../../../../sdk/api/fields.ts";
import type { SandboxInfo } from "../../../../sdk/api/sandboxes.ts";
import type { UserView } from "../../../link/file-calls.ts";
import { fieldProblem, hasCode, messageOf, problem } from "../../../problem.ts";
import { admit, demand } from "../../http/exchange.ts";
import type { Services } from "../../services.ts";
import { defaultTimeoutSeconds } from "../creating.ts";
import { goneProblem, hasLabel, stateOf, unlessEnded } from "../descriptions.ts";
import { Reach } from "../patience.ts";

/** As in E2B, the file API has root's rights, and its user only owns what it makes. */
export const root = "0";

export class Visit {
  readonly reach: Reach;
  readonly info: SandboxInfo;
  /** Null for the sandbox's own. */
  readonly user: string | null;
  private readonly services: Services;

  static async open(
    services: Services,
    [request, response]: readonly [IncomingMessage, ServerResponse],
    token: string,
    user: string | null,
  ): Promise<Visit> {
    const { apiKey, id } = services.e2b.visitors.identify(token);
    if ((request.headers["e2b-sandbox-id"] ?? id) !== id) {
      throw problem("unauthorized", "the access token is another sandbox's");
    }
    const exchange = await admit(services.keys, apiKey, request, response);
    demand(exchange, "run");
    if (user !== null && !Schema.is(Name)(user)) throw fieldProblem("user", "is not a name");
    const reach = new Reach(services.edges, exchange.caller, id, exchange.isWanted);
    const info = await reach.ask("inspect", {}).catch((error: unknown) => {
      // It must not pass for a file or a process that is missing.
      throw hasCode(error, "not-found") ? goneProblem(id, messageOf(error)) : error;
    });
    return new Visit(services, reach, unlessEnded(info), user);
  }

  private constructor(services: Services, reach: Reach, info: SandboxInfo, user: string | null) {
    this.services = services;
    this.reach = reach;
    this.info = info;
    this.user = user;
  }

  async wake(): Promise<void> {
    const { info, reach } = this;
    if (stateOf(info) === "running") return;
    if (!hasLabel(info, "autoResume")) throw goneProblem(info.id, "it is paused; connect to it");
    const request = { ttlMs: defaultTimeoutSeconds * 1000, onlyLonger: true };
    await reach.ask("setTtl", { request });
    await reach.ask("resume", {});
  }

  view(): Promise<UserView> {
    const { reach, user } = this;
    const look = (): Promise<UserView> => reach.ask("viewAsUser", { user });
    return this.services.e2b.visitors.viewOf(reach.id, user, look);
  }

  /** No path is the working folder, and a relative one starts at the user's home. */
  async resolve(path = ""): Promise<string> {
    if (path.startsWith("/")) return posix.resolve(path);
    const { home, cwd } = await this.view();
    if (path === "") return hasLabel(this.info, "startsAtHome") ? home : cwd;
    return posix.resolve("/", home, path.replace(/^~(\/+|$)/, ""));
  }
}
