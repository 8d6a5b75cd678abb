/** The edges that this gateway reaches. A sandbox's id names its edge, so nothing else routes. */
import type { LinkToEdge } from "../link/link.ts";
import { formatId, noSuchSandbox, parseId } from "../link/ids.ts";
import type { Selector, Target } from "../link/messages.ts";
import type { Caller } from "./caller.ts";
import type { Store, Tables } from "./tables.ts";

export interface Route {
  readonly link: LinkToEdge;
  readonly target: Target;
}

export class Edges {
  /** By node. */
  readonly links = new Map<number, LinkToEdge>();
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  async join(name: string, link: LinkToEdge): Promise<Tables["edges"]> {
    const known = await this.sql.selectFrom("edges").selectAll().execute();
    let edge = known.find((it) => it.name === name);
    if (edge === undefined) {
      edge = { name, node: Math.max(-1, ...known.map(({ node }) => node)) + 1, epoch: 1 };
      await this.sql.insertInto("edges").values(edge).execute();
    }
    this.links.set(edge.node, link);
    return edge;
  }

  route({ project, rollout }: Caller, id: string | Target["sandbox"]): Route {
    const sandbox = typeof id === "string" ? parseId(id) : id;
    const link = this.links.get(sandbox.node);
    if (link === undefined) throw noSuchSandbox(formatId(sandbox));
    return { link, target: { project, rollout: rollout?.id, sandbox } };
  }

  /** Workers go first, or one could take the end of its sandbox for its task's result. */
  async removeMany(
    project: string,
    selector: Selector,
    action: "stop" | "expire" = "stop",
  ): Promise<string[]> {
    const removed: (readonly string[])[] = [];
    for (const onlyWorkers of [true, false]) {
      const request = { project, selector: { ...selector, onlyWorkers }, action };
      removed.push(...(await this.askAll((link) => link.ask("removeMany", request))));
    }
    return removed.flat();
  }

  askAll<A>(ask: (link: LinkToEdge) => Promise<A>): Promise<A[]> {
    return Promise.all([...this.links.values()].map(ask));
  }
}
