/** What `up`, `gateway` and `edge` have in common: their flags, and how they run and stop. */
import * as Effect from "effect/Effect";
import { resolve } from "node:path";
import type { LiveConfig } from "../runtime/config.ts";
import type { Edge } from "../runtime/edge/edge.ts";
import type { Gateway } from "../runtime/gateway/gateway.ts";
import type { Opened } from "../runtime/resources.ts";
import { inform, logFailure, logsJson } from "./daemon-log.ts";
import { flag, type Parameter, parsed } from "./definition.ts";
import { reportFailure } from "./failure.ts";
import { say } from "./print.ts";
import { runEffect } from "./run-effect.ts";

export { inform, logFormatFlag, startLog, warn } from "./daemon-log.ts";

export function portFlag(usual: number): Parameter<number | undefined> {
  return parsed(
    flag("--port", "N", `${usual} by default. 0 takes any that is free.`),
    "a port from 0 to 65535",
    (text) => (/^\d{1,5}$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined),
  );
}

export const hostFlag = flag("--host", "ADDRESS", "Listen here rather than on loopback.");
export const caFlag = flag(
  "--tls-ca",
  "FILE",
  "Trust gateways whose certificates this has signed.",
);
export const certificateFlags = {
  cert: flag("--tls-cert", "FILE", "Serve HTTPS with this certificate, in PEM."),
  key: flag("--tls-key", "FILE", "The certificate's private key."),
};

type TlsFlags = Readonly<Partial<Record<"cert" | "key" | "ca", string | undefined>>>;

export function withTlsFlags(config: LiveConfig, flags: TlsFlags): LiveConfig {
  const given = Object.entries(flags).flatMap(([name, path]) =>
    path === undefined ? [] : [[name, resolve(path)] as const],
  );
  return { ...config, tls: { ...config.tls, ...Object.fromEntries(given) } };
}

export function fromEnvironment(name: string): string | undefined {
  // A secret that was read from a file often ends in a newline.
  return process.env[name]?.trim() || undefined;
}

export function describeEdge(edge: Edge): void {
  const { cpuMilli, memoryMiB, maxSandboxes, backends } = edge.spec;
  const adopted = edge.countSandboxes();
  say(
    `  backends: ${Object.keys(backends).sort().join(", ")} (drivers: ${edge.drivers.join(", ")})`,
  );
  say(`  images:   ${edge.readsOnDemand ? "read on demand" : "unpacked whole"}`);
  say(`  room:     ${cpuMilli / 1000} cores, ${memoryMiB} MiB, ${maxSandboxes} sandboxes`);
  if (adopted > 0) say(`  adopted:  ${adopted} running sandbox(es)`);
}

export function describeGateway(gateway: Gateway): void {
  const { settings: policy, own } = gateway.services.cluster.policy;
  const { url, advertisedUrl, keyFile, joinFile } = gateway;
  if (own.version !== null) say(`  policy:   version ${own.version}; see dsec policy show`);
  if (policy.module !== undefined) say(`  module:   ${policy.module}`);
  if (policy.warmUp.memoryCharge === 1) {
    say("  policy:   new sandboxes count in full, so few fit at first; see policy.warmUp");
  }
  const token = joinFile === null ? "the same DSEC_JOIN_TOKEN" : `the token in ${joinFile}`;
  say(`  edges:    dsec edge --join ${advertisedUrl}, with ${token}`);
  if (keyFile === null) say(`  clients:  export DSEC_URL=${url}, with the same DSEC_API_KEY`);
  else say(`  clients:  . ${keyFile}`);
}

/** Once it is ready. Until then a signal ends the process at once, which is as safe. */
const stopAsked = Effect.async<void>((resume) => {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.once(signal, () => resume(Effect.void));
  }
});

/** What the JSON log says in place of a greeting. */
interface Whereabouts {
  readonly url?: string;
  readonly keyFile?: string | null;
  readonly joinFile?: string | null;
  readonly node?: number;
  readonly port?: number;
  readonly identity?: string;
}

function logReady({ url, keyFile, joinFile, node, port, identity }: Whereabouts): void {
  inform("ready", { event: "ready", url, keyFile, joinFile, node, port, identity });
}

/** Runs it until a signal comes, and ends the process. */
export async function runDaemon<Running extends Whereabouts>(
  daemon: Opened<Running>,
  greet: (running: Running) => void,
  edgeOf?: (running: Running) => Edge,
): Promise<never> {
  const serve = Effect.gen(function* () {
    const running = yield* daemon;
    const announce = Effect.sync(() => (logsJson() ? logReady : greet)(running));
    yield* Effect.all([stopAsked, announce], { concurrency: 2 });
    return edgeOf?.(running).countSandboxes() ?? 0;
  });
  const left = await runEffect(Effect.scoped(serve)).catch((error: unknown) => {
    if (!logsJson()) throw error;
    return process.exit(reportFailure(error, {}, logFailure));
  });
  if (logsJson()) inform("stopped", { event: "stopped", sandboxes: left });
  else if (left > 0) say(`${left} sandbox(es) left running. The next start will adopt them.`);
  // Requests that were cut off still hold timers.
  process.exit();
}
