import * as Schema from "effect/Schema";
import { integerBetween, withDefault } from "../core/fields.ts";

/** The `version` key of every file that people write. */
export const Version = withDefault(
  integerBetween(1, 1e6).pipe(
    Schema.filter((it) => it === 1 || `this release reads version 1, not ${it}`),
  ),
  1,
);
