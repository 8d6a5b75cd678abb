/** What a client asks to have built. It has already turned a Dockerfile into these steps. */
import * as Schema from "effect/Schema";
import { Argument, listOf, Name, text } from "../../../../sdk/api/fields.ts";
import { fieldProblem } from "../../../problem.ts";
import { unimplemented } from "../wire.ts";

const { optional, Struct } = Schema;
const Flag = optional(Schema.Boolean);
const maxSteps = 1000;

export const FilesHash = Schema.String.pipe(
  Schema.pattern(/^[0-9a-f]{16,128}$/, { message: () => "expected hexadecimal digits" }),
);

const Step = Struct({
  type: text(1, 64),
  args: listOf(Argument, 1, 2048),
  filesHash: optional(FilesHash),
  force: Flag,
  forceUpload: Flag,
  // These concern only how the client packs its files.
  ...{ resolveSymlinks: Flag, gzip: Flag },
});
export type Step = typeof Step.Type;

export const Recipe = Struct({
  fromImage: optional(Name),
  fromTemplate: optional(Name),
  steps: optional(listOf(Step, 0, maxSteps)),
  startCmd: optional(Argument),
  readyCmd: optional(Argument),
  force: Flag,
});
export type Recipe = typeof Recipe.Type;

const stepTypes = ["RUN", "COPY", "ENV", "WORKDIR", "USER"] as const;

export function checkRecipe({ fromImage, fromTemplate, steps = [] }: Recipe): void {
  if ((fromImage === undefined) === (fromTemplate === undefined)) {
    throw fieldProblem("fromImage", "give either this or fromTemplate");
  }
  steps.forEach(({ type, args, filesHash }, index) => {
    const field = `steps[${index}]`;
    if (!stepTypes.some((it) => it === type)) throw unimplemented(field, `the step ${type}`);
    if (
      type === "ENV" &&
      (args.length % 2 !== 0 || args.some((it, at) => at % 2 === 0 && !/^[^=]+$/.test(it)))
    ) {
      throw fieldProblem(field, "ENV takes names and values in turn");
    }
    if (type !== "COPY") return;
    if (args.length < 2 || filesHash === undefined || !/^[0-7]{0,4}$/.test(args[3] ?? "")) {
      throw fieldProblem(field, "COPY takes a filesHash, a source, a target, an owner and a mode");
    }
  });
}
