import { type Images, imagesOf } from "../catalogue.ts";
import { inAll } from "./job.ts";
import type { Clusters } from "./spill.ts";

/** An import goes to each cluster, so that creates can spill. The first that has an image answers. */
export function imagesOfAll(clusters: Clusters): Images {
  const all = clusters.map(imagesOf);
  const each = async <A>(act: (images: Images) => Promise<A>): Promise<A> =>
    (await inAll(all.map(act)))[0]!;
  return {
    import: (...given) => each((it) => it.import(...given)),
    importDisk: (...given) => each((it) => it.importDisk(...given)),
    check: (name) => each((it) => it.check(name)),
    inspect: (name) => each((it) => it.inspect(name)),
    remove: (name) => each((it) => it.remove(name)),
    async list() {
      const lists = await inAll(all.map((it) => it.list()));
      const byName = new Map(lists.toReversed().flatMap((list) => list.map((it) => [it.name, it])));
      return [...byName.keys()].sort().map((name) => byName.get(name)!);
    },
  };
}
