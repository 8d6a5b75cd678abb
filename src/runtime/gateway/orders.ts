/** Fills in a create request from the image and the defaults. */
import { posix } from "node:path";
import type { Backend, SandboxSpec } from "../../core/model.ts";
import type { CreateRequest, DriverName } from "../../sdk/api/sandboxes.ts";
import type { SandboxDefaults } from "../config.ts";
import { driverLabel, type Setup } from "../link/messages.ts";
import { fieldProblem } from "../problem.ts";
import type { CreateKey } from "./bindings.ts";
import { type Catalogue, noSuchImage } from "./catalogue.ts";
import type { Edges } from "./edges.ts";
import type { Order } from "./placing.ts";

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

interface Image extends Pick<Setup, "root" | "env"> {
  readonly user: string | null;
  readonly cwd: string | null;
}

export interface OrderSources {
  readonly catalogue: Catalogue;
  readonly edges: Edges;
  readonly defaults: SandboxDefaults;
}

/** The project's own image comes before one of that name in a Docker Engine. */
async function findImage(
  { catalogue, edges }: OrderSources,
  project: string,
  { image: name, backend }: CreateRequest,
): Promise<Image> {
  const own = await catalogue.find(project, name);
  if (own !== undefined) return { ...own, root: { layers: own.layers } };
  const inEngines =
    backend === "oci" ? [] : await edges.askAll((link) => link.ask("findEngineImage", { name }));
  const found = inEngines.find((it) => it !== null);
  if (found === undefined) throw noSuchImage(name);
  return { ...found, root: { engineImage: found.id } };
}

function kindOf(
  { backend = "container", setuid }: CreateRequest,
  { root }: Image,
): [Backend, DriverName | null] {
  const needsDocker = backend === "docker" || "engineImage" in root;
  if (needsDocker && setuid)
    throw fieldProblem("setuid", "the docker driver cannot allow it", "unsupported");
  const driver = needsDocker ? "docker" : backend === "oci" || setuid ? "oci" : null;
  return [backend === "oci" || backend === "docker" ? "container" : backend, driver];
}

export async function orderOf(
  sources: OrderSources,
  key: CreateKey,
  request: CreateRequest,
): Promise<Order> {
  const { defaults } = sources;
  const { project } = key;
  const image = await findImage(sources, project, request);
  const { root } = image;
  const [backend, driver] = kindOf(request, image);
  const layers = "layers" in root ? new Map(root.layers.map((it) => [it.digest, it.bytes])) : [];
  const spec: SandboxSpec = {
    backend,
    cpuMilli: request.cpu === undefined ? defaults.cpu : Math.round(request.cpu * 1000),
    memoryMiB: request.memoryMiB ?? defaults.memory,
    diskMiB: request.diskMiB ?? defaults.disk,
    gpuMilli: 0,
    project,
    user: project,
    job: request.job ?? "",
    priority: request.priority ?? 0,
    qos: "latency-sensitive",
    image: request.image,
    layers: [...layers].map(([id, bytes]) => ({
      id,
      diskMiB: Math.ceil(bytes / 2 ** 20),
      memoryMiB: 0,
    })),
    nodeLabels: driver === null ? null : { [driverLabel(driver)]: "yes" },
    cloudEligible: false,
    idleTtlMs: request.idleTtlMs ?? defaults.idleTtl,
    ttlMs: request.ttlMs ?? defaults.ttl,
  };
  const setup: Setup = {
    driver,
    root,
    pids: request.pids ?? defaults.pids,
    env: { PATH: defaultPath, ...image.env, ...request.env },
    cwd: posix.resolve("/", image.cwd ?? ".", request.cwd ?? "."),
    user: request.user ?? image.user ?? "0",
    allowsSetuid: request.setuid,
    labels: request.labels ?? {},
  };
  return { key, spec, setup, count: request.count ?? 1 };
}
