import { Dsec } from "../sdk/client.ts";
import { define, type Definition, operand, repeated } from "./definition.ts";
import { doToEach } from "./each.ts";
import { printLines } from "./print.ts";

function commandTo(deed: "pause" | "resume"): Definition {
  return define({ ids: repeated(operand("ID", "A sandbox.")) }, async ({ ids }) => {
    const dsec = new Dsec();
    const act = async (id: string): Promise<void> => {
      const { pause } = await dsec.sandbox(id)[deed]();
      if (!pause?.reason) return;
      const sizes = `${pause.freedMiB} MiB freed and ${pause.residentMiB} MiB kept`;
      process.stderr.write(`${id}: ${sizes}: ${pause.reason}\n`);
    };
    printLines(await doToEach(ids, act));
  });
}

export const pause = commandTo("pause");
export const resume = commandTo("resume");
