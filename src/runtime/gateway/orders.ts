/** Fills in a create request from the image and the defaults. */
import { posix } from "node:path";
import type { Backend, SandboxSpec } from "../../core/model.ts";
import { type CreateRequest, DriverName } from "../../sdk/api/sandboxes.ts";
import type { SandboxDefaults } from "../config.ts";
import {
  driverLabel,
  hasOwnKernel,
  imageSeparator,
  nodeLabel,
  type Setup,
} from "../link/messages.ts";
import type { Origin } from "../link/past.ts";
import { volumesOf } from "../link/roots.ts";
import { checkRules } from "../network/rules.ts";
import type { NetworkSettings } from "../network/settings.ts";
import { fieldProblem } from "../problem.ts";
import type { CreateKey } from "./bindings.ts";
import { type Environment, findEnvironment, type ImageSources } from "./environment.ts";
import { nodeForRules } from "./neighbours.ts";
import type { Order } from "./placing.ts";

export const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// In the commands' own pid namespace, systemctl reaches the guest's systemd only over D-Bus.
const fullVmEnv = { SYSTEMCTL_FORCE_BUS: "1" };

export interface OrderSources extends ImageSources {
  readonly defaults: SandboxDefaults;
  readonly network: NetworkSettings;
}

/** A backend's name may also be that of a driver, which means this backend on that driver. */
const backendOfDriver: Record<DriverName, Backend> = {
  oci: "container",
  docker: "container",
  firecracker: "microvm",
  qemu: "microvm",
};

function kindOf(request: CreateRequest): [Backend, DriverName | null] {
  const { backend: name = "container" } = request;
  const driver = DriverName.literals.find((it) => it === name);
  return driver === undefined ? [name as Backend, null] : [backendOfDriver[driver], driver];
}

function driverFor(request: CreateRequest, root: Setup["root"]): DriverName | null {
  const [backend, named] = kindOf(request);
  if (request.privileged && !hasOwnKernel(backend)) {
    throw fieldProblem("privileged", "needs a kernel of its own: a microvm or a vm", "unsupported");
  }
  const protects = (request.protect ?? []).length > 0;
  if (protects && (request.privileged || backend === "vm")) {
    const cause = "cannot hold in a full VM or a privileged sandbox, where root can get round it";
    throw fieldProblem("protect", cause, "unsupported");
  }
  if (hasOwnKernel(backend)) return named;
  const needsOci = request.setuid ? "setuid" : protects ? "protect" : null;
  if (named !== "docker" && !("engineImage" in root)) return needsOci ? "oci" : named;
  if (needsOci) throw fieldProblem(needsOci, "the docker driver cannot do it", "unsupported");
  return "docker";
}

export async function orderOf(
  sources: OrderSources,
  key: CreateKey,
  request: CreateRequest,
  origin: Origin,
  given?: Environment,
): Promise<Order> {
  const { defaults } = sources;
  const { project, rollout, isWorker = false } = key;
  if (rollout !== undefined && (request.job ?? rollout.job) !== rollout.job) {
    throw fieldProblem("job", "a rollout's sandboxes belong to its own job", "forbidden");
  }
  const { ttlMs = defaults.ttl } = request;
  if (request.onTtl === "pause" && ttlMs === 0) throw fieldProblem("onTtl", "needs a `ttlMs`");
  if (request.network !== undefined) checkRules(request.network, sources.network);
  const node = nodeForRules(sources.edges, request.network);
  const names = [request.image, ...(request.layers ?? [])];
  const [backend, named] = kindOf(request);
  const image =
    given ??
    (await findEnvironment(sources, isWorker ? { project } : key, {
      names,
      backend,
      driver: named,
    }));
  const { root } = image;
  const driver = driverFor(request, root);
  const parts = "layers" in root ? (root.stack ?? root.layers) : volumesOf(root);
  const layers = new Map(parts.map((it) => [it.digest, it.bytes]));
  const nodeLabels = {
    ...(driver !== null && { [driverLabel(driver)]: "yes" }),
    ...(node !== null && { [nodeLabel]: `${node}` }),
  };
  const spec: SandboxSpec = {
    backend,
    cpuMilli: request.cpu === undefined ? defaults.cpu : Math.round(request.cpu * 1000),
    memoryMiB: request.memoryMiB ?? defaults.memory,
    diskMiB: request.diskMiB ?? defaults.disk,
    gpuMilli: 0,
    project,
    user: project,
    job: rollout?.job ?? request.job ?? "",
    priority: request.priority ?? 0,
    qos: request.qos ?? "latency-sensitive",
    image: names.join(imageSeparator),
    layers: [...layers].map(([id, bytes]) => ({
      id,
      diskMiB: Math.ceil(bytes / 2 ** 20),
      memoryMiB: 0,
    })),
    nodeLabels: Object.keys(nodeLabels).length > 0 ? nodeLabels : null,
    cloudEligible: request.cloud ?? (defaults.cloud && !hasOwnKernel(backend)),
    idleTtlMs: request.idleTtlMs ?? defaults.idleTtl,
    ttlMs,
    ...(request.onTtl === "pause" && { ttlAfterPauseMs: ttlMs }),
  };
  const cwd = posix.resolve("/", image.cwd ?? ".", request.cwd ?? ".");
  const setup: Setup = {
    driver,
    root,
    pids: request.pids ?? defaults.pids,
    env: { PATH: defaultPath, ...(backend === "vm" && fullVmEnv), ...image.env, ...request.env },
    cwd,
    user: request.user ?? image.user ?? "0",
    allowsSetuid: request.setuid || request.privileged,
    allowsTracing: request.tracing,
    isPrivileged: request.privileged,
    labels: request.labels ?? {},
    secrets: request.secrets,
    protect: request.protect?.map((path) => posix.resolve(cwd, path)),
    network: request.network,
    rollout: rollout && { id: rollout.id, name: rollout.name, isWorker },
    origin,
  };
  return { key, spec, setup, count: request.count ?? 1, queueMs: request.queueMs };
}
