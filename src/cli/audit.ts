import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag } from "./definition.ts";
import { formatTime, printList } from "./print.ts";
import { duration, wholeNumber } from "./sandbox-input.ts";

const inputs = {
  project: flag("--project", "PROJECT", "Only this project's, and those below it."),
  key: flag("--key", "ID", "Only the calls of this key."),
  agoMs: duration("--since", "Only from this long ago."),
  limit: wholeNumber(flag("--limit", "N", "The most entries, newest first. 100 by default.")),
  json: jsonFlag,
};

export const audit = define(inputs, async ({ agoMs, json, ...options }) => {
  const sinceMs = agoMs === undefined ? undefined : Math.max(0, Date.now() - agoMs);
  printList(await new Dsec().audit({ ...options, sinceMs }), json, {
    TIME: (it) => formatTime(it.atMs),
    KEY: (it) => it.key?.id ?? "-",
    NAME: (it) => it.key?.name ?? "-",
    PROJECT: (it) => it.project ?? "-",
    RESULT: (it) => it.result,
    CALL: (it) => `${it.request} ${it.detail ?? ""}`,
  });
});
