/** Stacks the images that a create names into one root. */
import type { Backend } from "../../core/model.ts";
import type { ImageInfo } from "../../sdk/api/images.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { DriverName } from "../../sdk/api/sandboxes.ts";
import type { Setup } from "../link/messages.ts";
import { fieldProblem, quoted } from "../problem.ts";
import { type Caller, isOtherRolloutsImage } from "./caller.ts";
import { type Catalogue, noSuchImage } from "./catalogue.ts";
import type { Edges } from "./edges.ts";

export interface Environment extends Pick<Setup, "root" | "env"> {
  readonly user: string | null;
  readonly cwd: string | null;
}

export interface ImageSources {
  readonly catalogue: Catalogue;
  readonly edges: Edges;
}

interface Wanted {
  /** The lowest first. */
  readonly names: readonly string[];
  readonly backend: Backend;
  readonly driver: DriverName | null;
}

const fieldAt = (index: number): string => (index === 0 ? "image" : `layers[${index - 1}]`);

async function findInEngines(edges: Edges, wanted: Wanted): Promise<Environment> {
  const { names, backend, driver } = wanted;
  const name = names[0]!;
  const mayUseDocker = driver !== "oci" && (backend === "container" || backend === "fncall");
  if (!mayUseDocker || names.length > 1) throw noSuchImage(name);
  const nodes = edges.withDriver("docker");
  const inEngines = await Promise.all(
    nodes.map((node) => edges.lineTo(node).ask("findEngineImage", { name })),
  );
  const found = inEngines.find((it) => it !== null);
  if (found === undefined) throw noSuchImage(name);
  // The placer may choose any of them.
  const lacking = nodes.filter((_, at) => inEngines[at]?.id !== found.id);
  if (lacking.length > 0) {
    const cause = `the Docker Engines of nodes ${lacking.join(", ")} lack ${quoted(name)}, or have another; pull it there, or use dsec image import`;
    throw fieldProblem("image", cause, "conflict");
  }
  return { ...found, root: { engineImage: found.id } };
}

function rootOf(images: readonly ImageInfo[], backend: Backend): Setup["root"] {
  if (backend === "vm") {
    const { name, disk } = images[0]!;
    if (images.length > 1) throw fieldProblem("layers", "a vm boots one disk", "unsupported");
    if (disk !== null) return { disk };
    const cause = `${quoted(name)} is not a bootable disk; use the backend microvm, or import one with --disk`;
    throw fieldProblem("image", cause, "unsupported");
  }
  images.forEach(({ name, disk }, index) => {
    const cause = `${quoted(name)} is a disk, which only the backend vm boots`;
    if (disk !== null) throw fieldProblem(fieldAt(index), cause, "unsupported");
  });
  const layers = images.flatMap((it) => it.layers);
  if (images.some((it) => it.stack.length === 0)) return { layers };
  const stack = images.flatMap((it) => it.stack);
  if (stack.length <= limits.sandboxStack) return { layers, stack };
  const cause = `these images have ${stack.length} EROFS layers, and a sandbox takes ${limits.sandboxStack}`;
  throw fieldProblem("layers", cause, "too-large");
}

/** A rollout's own snapshot comes before its project's image of that name. */
export async function findImage(
  catalogue: Catalogue,
  caller: Caller,
  name: string,
): Promise<ImageInfo | undefined> {
  const { project, rollout } = caller;
  if (isOtherRolloutsImage(caller, name)) return undefined;
  const own = rollout && (await catalogue.findToRun(project, `${rollout.id}/${name}`));
  return own ?? catalogue.findToRun(project, name);
}

/** The project's own image comes before one of that name in a Docker Engine. */
export async function findEnvironment(
  { catalogue, edges }: ImageSources,
  caller: Caller,
  wanted: Wanted,
): Promise<Environment> {
  const images: ImageInfo[] = [];
  for (const name of wanted.names) {
    const image = await findImage(catalogue, caller, name);
    if (image !== undefined) images.push(image);
    else if (images.length === 0) return findInEngines(edges, wanted);
    else throw noSuchImage(name, fieldAt(images.length));
  }
  return {
    root: rootOf(images, wanted.backend),
    env: Object.fromEntries(images.flatMap((it) => Object.entries(it.env))),
    user: images.findLast((it) => it.user !== null)?.user ?? null,
    cwd: images.findLast((it) => it.cwd !== null)?.cwd ?? null,
  };
}
