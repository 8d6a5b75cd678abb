/** The data folder and the configuration, for the commands that run on a daemon's own machine. */
import { resolve } from "node:path";
import { type Loaded, loadConfig } from "../config/load.ts";
import { resolvedPolicy } from "../config/policy-module.ts";
import { LiveConfig } from "../runtime/config.ts";
import { defaultDataFolder } from "../sdk/data-folder.ts";
import { flag, repeated, type Values } from "./definition.ts";

export const daemonInputs = {
  data: flag("--data", "DIR", `Where all state is kept; ${defaultDataFolder()} by default.`),
  config: flag("--config", "FILE", "A YAML or JSON file. Everything has a default."),
  set: repeated(
    flag("--set", "PATH=VALUE", "Change one setting, such as node.memory=8GiB. May be repeated."),
  ),
};

interface DaemonPlace {
  readonly folder: string;
  /** With every path made absolute. */
  readonly config: LiveConfig;
  readonly loaded: Loaded<LiveConfig>;
}

export function readDaemonInputs(values: Values<typeof daemonInputs>): DaemonPlace {
  const loaded = loadConfig(LiveConfig, { file: values.config, overrides: values.set });
  const { layers, vm, tls } = loaded.value;
  const absolute = (written: string | undefined, ...path: string[]): string | undefined =>
    written === undefined || written.includes("://") ? written : loaded.resolvePath(path, written);
  const config = {
    ...loaded.value,
    policy: resolvedPolicy(loaded),
    layers: { ...layers, store: absolute(layers.store, "layers", "store") },
    vm: { ...vm, kernel: absolute(vm.kernel, "vm", "kernel") },
    tls: Object.fromEntries(
      Object.entries(tls).map(([key, it]) => [key, absolute(it, "tls", key)]),
    ),
  };
  return { folder: resolve(values.data ?? defaultDataFolder()), config, loaded };
}
