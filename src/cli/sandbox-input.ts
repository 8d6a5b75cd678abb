/** Parameters that the commands for sandboxes share. Each is keyed by the API's name for it. */
import { parseCpuMilli, parseDurationMs, parseSizeMiB } from "../core/units.ts";
import type { NetworkRules } from "../sdk/api/network.ts";
import {
  flag,
  operand,
  optionalOperand,
  type Parameter,
  parsed,
  refuse,
  repeated,
  required,
  toggle,
} from "./definition.ts";

type Amount = Parameter<number | undefined>;

/** Up, as a tiny timeout must not become 0, which is none. */
function roundedUp(value: number | undefined, scale = 1): number | undefined {
  return value === undefined ? undefined : Math.ceil(value * scale);
}

export function wholeNumber(parameter: Parameter<string | undefined>): Amount {
  return parsed(parameter, "a whole number", (it) => (/^-?\d{1,15}$/.test(it) ? +it : undefined));
}

export function duration(name: string, description: string): Amount {
  return parsed(flag(name, "TIME", description), "a time such as 10s or 1h30m", (it) =>
    roundedUp(parseDurationMs(it)),
  );
}

function size(name: string, description: string, unitsPerMiB = 1): Amount {
  return parsed(flag(name, "SIZE", description), "a size such as 512MiB or 4GiB", (it) =>
    roundedUp(parseSizeMiB(it), unitsPerMiB),
  );
}

/** `whenBare` gives the value of a NAME that comes without one. */
function pairs<T = never>(
  parameter: Parameter<string | undefined>,
  expected: string,
  whenBare: (name: string) => T | undefined,
): Parameter<Record<string, string | T> | undefined> {
  const each = repeated(
    parsed(parameter, expected, (text): [string, string | T] | undefined => {
      const [name = "", value = whenBare(name)] = text.split(/=(.*)/s);
      return name === "" || value === undefined ? undefined : [name, value];
    }),
  );
  const read = (texts: readonly string[]): Record<string, string | T> | undefined => {
    const byName = new Map<string, string | T>();
    for (const [name, value] of each.read(texts)) {
      if ((byName.get(name) ?? value) !== value) refuse(`${parameter.name} gives ${name} twice`);
      byName.set(name, value);
    }
    return byName.size === 0 ? undefined : Object.fromEntries(byName);
  };
  return { ...each, read };
}

/** A flag that may be repeated, and is left out of a request if it is not given. */
export function listed(parameter: Parameter<string | undefined>): Parameter<string[] | undefined> {
  return { ...repeated(parameter), read: (texts) => (texts.length > 0 ? [...texts] : undefined) };
}

function variables(
  name: string,
  description: string,
): Parameter<Record<string, string> | undefined> {
  const expected = "NAME=VALUE, or the name of a variable that is set";
  return pairs(flag(name, "NAME=VALUE", description), expected, (it) => process.env[it]);
}

export const sandboxId = operand("ID", "The sandbox.");

export const processInputs = {
  env: variables("--env", "Set a variable. NAME alone passes on the one here."),
  cwd: flag("--cwd", "PATH", "The working folder."),
  user: flag("--user", "USER", "NAME, UID, NAME:GROUP or UID:GID."),
};

export const environmentInputs = {
  image: required(flag("--image", "NAME", "An image from dsec image import.")),
  layers: listed(
    flag("--layer", "NAME", "Stack this image on it, such as a workspace or a toolkit."),
  ),
  cpu: parsed(
    flag("--cpu", "N", "The limit on CPU, in cores."),
    "cores such as 2 or 500m",
    (it) => {
      const milli = parseCpuMilli(it);
      return milli === undefined ? undefined : milli / 1000;
    },
  ),
  memoryMiB: size("--memory", "The limit on memory."),
  diskMiB: size("--disk", "The limit on what the sandbox writes."),
  pids: wholeNumber(flag("--pids", "N", "The limit on processes and threads.")),
  ...processInputs,
  secrets: variables("--secret", "As --env, but no trajectory or snapshot holds it."),
  setuid: toggle("--setuid", "Let setuid programs, such as sudo, work."),
  tracing: toggle("--tracing", "Let gdb -p, lsof and the like see into other commands."),
  labels: pairs<never>(
    flag("--label", "NAME=VALUE", "To list and remove by."),
    "NAME=VALUE",
    () => undefined,
  ),
  job: flag("--job", "NAME", "The training job."),
  priority: wholeNumber(flag("--priority", "N", "Higher starts first and is evicted last.")),
  qos: parsed(
    flag("--qos", "CLASS", "latency-sensitive, the default, or best-effort."),
    "latency-sensitive or best-effort",
    (it) => (it === "latency-sensitive" || it === "best-effort" ? it : undefined),
  ),
  cloud: parsed(
    flag("--cloud", "BOOL", "Whether it may overflow to a cloud node."),
    "true or false",
    (it) => (it === "true" || it === "false" ? it === "true" : undefined),
  ),
  key: flag("--key", "K", "A repeat with the same key starts nothing, and gives the first result."),
};

export const networkInputs = {
  services: pairs<boolean>(
    flag("--service", "NAME[=false]", "Open a service by its name, such as pypi, or close it."),
    "NAME, NAME=true or NAME=false",
    () => true,
  ),
  allow: listed(flag("--allow", "HOST[:PORT]", "Open a domain, *.DOMAIN, an address or a block.")),
};

export function networkOf(given: {
  readonly services: Record<string, string | boolean> | undefined;
  readonly allow: string[] | undefined;
}): NetworkRules | undefined {
  const { services, allow } = given;
  if (services === undefined) return allow && { allow };
  const entries = Object.entries(services).map(([name, value]): [string, boolean] => {
    if (!/^(true|false)$/.test(String(value))) refuse(`--service ${name}: expected true or false`);
    return [name, String(value) === "true"];
  });
  return { services: Object.fromEntries(entries), allow };
}

export const programInputs = {
  argv: repeated(optionalOperand("ARGV", "A program and its arguments. No shell reads them.")),
  command: flag("--command", "TEXT", "Shell text, in place of ARGV."),
  timeoutMs: duration("--timeout", "Then kill all that it started, and exit 124."),
  stdin: toggle("--stdin", "Pass on stdin. Otherwise the command's is empty.", "-i"),
  maxOutputBytes: size("--max-output", "How much of each stream is kept: head and tail.", 2 ** 20),
};

const selectingLabels = pairs<true>(
  flag("--label", "NAME[=VALUE]", "Only those with this label. With several, all of them."),
  "NAME=VALUE or NAME",
  () => true,
);

export const selectorInputs = {
  labels: selectingLabels,
  job: flag("--job", "NAME", "Only this job's."),
};
