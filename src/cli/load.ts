import { formatLoad } from "../lab/live/text.ts";
import { define } from "./definition.ts";
import { liveInputs, playLive, readPlayable } from "./live-input.ts";
import { printJson, say } from "./print.ts";
import { interruption } from "./signals.ts";

export const load = define(liveInputs, async (values) => {
  const { scenario } = await readPlayable(values);
  const result = await playLive(scenario, values, interruption());
  if (!values.json) return void process.stdout.write(`${formatLoad(result)}\n`);
  for (const note of result.notes) say(`note: ${note}`);
  printJson(result);
});
