import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag, optionalOperand } from "./definition.ts";
import { formatTime, printJson, printLines, printList } from "./print.ts";

const inputs = {
  id: optionalOperand(
    "ID",
    "A sandbox, the id in a refusal, or a create's key. Without it, list the creates that wait.",
  ),
  project: flag("--project", "PROJECT", "Another than the key's own. It needs `monitor`."),
  json: jsonFlag,
};

export const explain = define(inputs, async ({ id, project, json }) => {
  const dsec = new Dsec();
  if (id === undefined) {
    return printList(await dsec.waiting({ project }), json, {
      ID: (it) => it.id,
      SINCE: (it) => formatTime(it.sinceMs),
      SANDBOXES: (it) => String(it.sandboxes),
      JOB: (it) => it.job,
      KEY: (it) => it.key,
    });
  }
  const explanation = await dsec.explain(id, { project });
  if (json) printJson(explanation);
  else printLines(explanation.text);
});
