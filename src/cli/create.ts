import { Dsec } from "../sdk/client.ts";
import type { CreateOptions } from "../sdk/create.ts";
import { define, flag, jsonFlag, toggle } from "./definition.ts";
import { printJson, printLines } from "./print.ts";
import {
  duration,
  environmentInputs,
  listed,
  networkInputs,
  networkOf,
  wholeNumber,
} from "./sandbox-input.ts";
import { interruption } from "./signals.ts";

const inputs = {
  ...environmentInputs,
  backend: flag(
    "--backend",
    "B",
    "container, the default; microvm, vm or fncall; or a driver's name.",
  ),
  privileged: toggle("--privileged", "In a VM: give root all its powers over the guest's kernel."),
  ...networkInputs,
  isWatched: toggle(
    "--network",
    "Plug it in with nothing open, so that its attempts become events.",
  ),
  protect: listed(flag("--protect", "PATH", "A file or folder that not even root may change.")),
  ttlMs: duration("--ttl", "Expire this long after it is ready. 0 is never."),
  idleTtlMs: duration("--idle-ttl", "Expire after this long without a request. 0 is never."),
  count: wholeNumber(flag("--count", "N", "Start this many, or none. With --json, a list.")),
  json: jsonFlag,
};

export const create = define(inputs, async ({ count, json, backend, ...given }) => {
  const { services, allow, isWatched, ...options } = given;
  const made = await new Dsec().createMany(count ?? 1, {
    ...options,
    backend: backend as CreateOptions["backend"],
    network: networkOf({ services, allow }) ?? (isWatched ? {} : undefined),
    signal: interruption(),
  });
  if (!json) return printLines(made.map((it) => it.id));
  printJson(count === undefined ? made[0]!.info : made.map((it) => it.info));
});
