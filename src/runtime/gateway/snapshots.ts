/** Makes an image of a sandbox: the layers that it stands on, and one more with its changes. */
import { InputError } from "../../core/errors.ts";
import type { ImageInfo, SnapshotRequest } from "../../sdk/api/images.ts";
import type { edgeCalls } from "../link/messages.ts";
import { problem } from "../problem.ts";
import { checkSameCreate, type CreateKey } from "./bindings.ts";
import { type Caller, ownImageName } from "./caller.ts";
import type { Catalogue, Definition } from "./catalogue.ts";
import type { Contents } from "./contents.ts";
import { keyOf } from "./creates.ts";
import type { Edges } from "./edges.ts";
import { type IsWanted, JointRequests } from "./joint.ts";

type Taken = (typeof edgeCalls)["snapshot"]["reply"]["Type"];
type Order = SnapshotRequest & { readonly sandbox: string };
/** In place of what the sandbox says. */
type Amendment = Partial<Pick<Definition, "user" | "cwd" | "template">>;

// No rollout can fill the store for good.
const rolloutTtlMs = 7 * 86_400_000;

export class Snapshots {
  private readonly catalogue: Catalogue;
  private readonly contents: Contents;
  private readonly edges: Edges;
  private readonly joint = new JointRequests<ImageInfo>();

  constructor(catalogue: Catalogue, contents: Contents, edges: Edges) {
    this.catalogue = catalogue;
    this.contents = contents;
    this.edges = edges;
  }

  take(
    caller: Caller,
    sandbox: string,
    request: SnapshotRequest,
    client: IsWanted,
    more: Amendment = {},
  ): Promise<ImageInfo> {
    const order = { ...request, sandbox, name: ownImageName(caller, request.name) };
    if (caller.rollout !== undefined)
      order.ttlMs = Math.min(request.ttlMs || Infinity, rolloutTtlMs);
    const key = keyOf(caller, order);
    return this.joint.run(key, client, (isWanted) => this.make(key, order, isWanted, more));
  }

  private async make(
    request: CreateKey,
    order: Order,
    isWanted: IsWanted,
    more: Amendment,
  ): Promise<ImageInfo> {
    const { project, key, fingerprint } = request;
    const { name, exclude = [], ttlMs = 0 } = order;
    const earlier = await this.catalogue.findSnapshot(project, name);
    if (earlier?.takenBy?.key === key) {
      checkSameCreate(request, earlier.takenBy.fingerprint);
      return earlier.image;
    }
    const { link, target } = this.edges.route(request, order.sandbox);
    let taken!: Taken;
    await this.contents.adoptLayer(project, async () => {
      taken = await link.ask("snapshot", { ...target, exclude });
      return taken.changes;
    });
    const { changes, root, ...process } = taken;
    const layers = [...root.layers, changes];
    const stack = await this.catalogue.convert(layers, root.stack).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      throw problem("conflict", `the sandbox's files cannot become a layer: ${error.message}`);
    });
    if (!isWanted()) throw problem("unavailable", "the client left before the snapshot was done");
    const takenBy = { key, fingerprint };
    const expiresAtMs = ttlMs > 0 ? Date.now() + ttlMs : undefined;
    return this.catalogue.save(project, name, {
      layers,
      stack,
      ...process,
      ...more,
      takenBy,
      expiresAtMs,
    });
  }
}
