/** A cluster's nodes, for its operator. */
import type { NodeInfo, NodeList } from "./api/nodes.ts";
import { segment } from "./options.ts";
import type { Transport } from "./transport.ts";

/** A node is given by its number, or by a name that only it has. */
export interface Nodes {
  list(): Promise<NodeList>;
  /** It takes no more sandboxes until `undrain`. Those that it has run on. */
  drain(node: number | string): Promise<NodeInfo>;
  undrain(node: number | string): Promise<NodeInfo>;
  /** Declares it lost, with its sandboxes, and hides it. Refused while any gateway reaches it. */
  remove(node: number | string): Promise<void>;
}

export function nodesOf(transport: Transport): Nodes {
  const pathOf = (node: number | string): string =>
    `/nodes/${segment("node", typeof node === "number" ? String(node) : node)}`;
  return {
    list: () => transport.json({ method: "GET", path: "/nodes" }),
    drain: async (node) => transport.json({ method: "POST", path: `${pathOf(node)}/drain` }),
    undrain: async (node) => transport.json({ method: "POST", path: `${pathOf(node)}/undrain` }),
    remove: async (node) => transport.delete(pathOf(node)),
  };
}
