import { Dsec } from "../sdk/client.ts";
import { define, jsonFlag, refuse, toggle } from "./definition.ts";
import { formatPairs, formatTime, printLines, printList } from "./print.ts";
import { selectorInputs } from "./sandbox-input.ts";

const inputs = {
  ...selectorInputs,
  ended: toggle("--ended", "Include those that have ended."),
  quiet: toggle("--quiet", "Print only their ids.", "-q"),
  json: jsonFlag,
};

export const ls = define(inputs, async ({ quiet, json, ...options }) => {
  if (quiet && json) refuse("give either --quiet or --json");
  const sandboxes = await new Dsec().list(options);
  if (quiet) return printLines(sandboxes.map((it) => it.id));
  printList(sandboxes, json, {
    ID: (it) => it.id,
    STATE: (it) => it.outcome ?? it.state,
    IMAGE: (it) => it.image,
    BACKEND: (it) => `${it.backend}/${it.driver}`,
    CREATED: (it) => formatTime(it.createdAtMs),
    JOB: (it) => it.job,
    LABELS: (it) => formatPairs(it.labels),
  });
});
