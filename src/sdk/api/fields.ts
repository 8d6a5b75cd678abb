/** Fields that several requests share. Each message completes "FIELD: ...". */
import * as Schema from "effect/Schema";
import { limits } from "./limits.ts";

export function integer(min: number, max: number): Schema.Schema<number> {
  return Schema.Number.pipe(
    Schema.filter((it) => Number.isInteger(it) && it >= min && it <= max, {
      message: () => `expected a whole number from ${min} to ${max}`,
      jsonSchema: { type: "integer", minimum: min, maximum: max },
    }),
  );
}

/** The kernel ends text at a NUL, and half a surrogate pair has no UTF-8. */
const notText = /[\0\p{Cs}]/u;

export function text(minBytes: number, maxBytes: number): Schema.Schema<string> {
  const isValid = (it: string): boolean =>
    it.length >= minBytes && Buffer.byteLength(it) <= maxBytes && !notText.test(it);
  return Schema.String.pipe(
    Schema.filter(isValid, {
      message: () => `expected text of ${minBytes} to ${maxBytes} bytes, in Unicode, without a NUL`,
      jsonSchema: { minLength: minBytes, maxLength: maxBytes },
    }),
  );
}

function matching(pattern: RegExp, expected: string): Schema.Schema<string> {
  return Schema.String.pipe(Schema.pattern(pattern, { message: () => `expected ${expected}` }));
}

/** A plain `Literal` names only its first choice when it refuses. */
export function oneOf<const Choices extends readonly [string, ...string[]]>(
  ...choices: Choices
): Schema.Schema<Choices[number]> {
  const message = { message: `expected one of ${choices.join(", ")}`, override: true };
  return Schema.Literal(...choices).annotations({ message: () => message });
}

export function listOf<A>(
  item: Schema.Schema<A>,
  min: number,
  max: number,
): Schema.Schema<readonly A[]> {
  return Schema.Array(item)
    .annotations({ message: () => "expected a list" })
    .pipe(
      Schema.filter((it) => it.length >= min && it.length <= max, {
        message: () => `expected ${min} to ${max} items`,
        jsonSchema: { minItems: min, maxItems: max },
      }),
    );
}

type TextMap = Readonly<Record<string, string>>;

function textMap(value: Schema.Schema<string>, maxCount: number): Schema.Schema<TextMap> {
  const problemWith = (map: TextMap): string | undefined => {
    const names = Object.keys(map);
    if (names.length > maxCount) return `expected at most ${maxCount} names`;
    const bytes = Buffer.byteLength(Object.entries(map).flat().join(""));
    if (bytes > limits.envBytes)
      return `expected at most ${limits.envBytes} bytes in all, got ${bytes}`;
    const bad = names.find((it) => !/^[^=]{1,255}$/.test(it) || notText.test(it));
    if (bad === undefined) return undefined;
    return `expected names of 1 to 255 characters without "=", got ${JSON.stringify(bad.slice(0, 60))}`;
  };
  return Schema.Record({ key: Schema.String, value }).pipe(
    Schema.filter(problemWith, { jsonSchema: { maxProperties: maxCount } }),
  );
}

export function base64(maxBytes: number): Schema.Schema<string> {
  const isValid = (it: string): boolean =>
    it.length % 4 === 0 &&
    !/[^A-Za-z0-9+/]/.test(it.replace(/={1,2}$/, "")) &&
    Buffer.byteLength(it, "base64") <= maxBytes;
  return Schema.String.pipe(
    Schema.filter(isValid, {
      message: () => `expected base64 of at most ${maxBytes} bytes`,
      jsonSchema: { contentEncoding: "base64" },
    }),
  );
}

/** A field that may be left out, with its line in the OpenAPI document. */
export function optional<A>(
  schema: Schema.Schema<A>,
  description: string,
): Schema.optional<Schema.Schema<A>> {
  return Schema.optional(schema).annotations({ description });
}

export const Name = text(1, limits.nameLength);
export const Path = text(1, limits.pathBytes);
export const Argument = text(0, limits.argumentBytes);
export const Env = textMap(Argument, limits.envVariables);
export const Labels = textMap(text(0, limits.nameLength), limits.labels);
export const DurationMs = integer(0, 30 * 86_400_000);
export const Digest = matching(/^sha256:[0-9a-f]{64}$/, "sha256: and 64 hexadecimal digits");
export const ShellName = matching(/^[\w.-]{1,64}$/, "up to 64 letters, digits, dots and dashes");
export const ImageName = matching(
  /^\w[\w.:/@+-]{0,254}$/,
  "up to 255 letters, digits and . _ - : / @ +, such as python:3.12",
);
/** A decoder drops the key `__proto__`, so a recording would lose that project's quota. */
export const ProjectName = matching(
  /^(?!__proto__$)(?=.{1,255}$)\w[\w.-]*(\/\w[\w.-]*)*$/,
  "a path of letters, digits, dots and dashes, such as research/agents",
);
/** `.` and `..` would vanish from a URL. */
export const Key = matching(
  /^(?!\.{1,2}$)[!-~]{1,255}$/,
  "1 to 255 printable ASCII characters, without spaces",
);
