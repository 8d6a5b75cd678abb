/** What the routes of several groups share. */
import * as HttpApiSchema from "@effect/platform/HttpApiSchema";
import * as Schema from "effect/Schema";

export function param<A, I extends string>(
  schema: Schema.Schema<A, I>,
  description: string,
): Schema.optional<Schema.Schema<A, I>> {
  return Schema.optional(schema).annotations({ description });
}

export function Count(max: number): Schema.Schema<number, string> {
  const digits = Schema.String.pipe(
    Schema.filter((it) => /^\d+$/.test(it) && Number(it) <= max, {
      message: ({ actual }) =>
        `expected a whole number from 0 to ${max}, got ${JSON.stringify(actual)}`,
    }),
  ).annotations({ jsonSchema: { type: "integer", minimum: 0, maximum: max } });
  return Schema.transform(digits, Schema.Number, { decode: Number, encode: String });
}

export const Offset = Count(Number.MAX_SAFE_INTEGER);
export const Flag = Schema.BooleanFromString;
export const Bytes = HttpApiSchema.Uint8Array();
export const Tar = HttpApiSchema.Uint8Array({ contentType: "application/x-tar" });

export const InSandbox = Schema.Struct({ id: Schema.String });

export const after = param(Schema.String, "The `next` of the page before.");
export const WaitQuery = Schema.Struct({
  waitMs: param(
    Count(86_400_000),
    "Answer after this long even if it still runs. By default, at its end.",
  ),
});
