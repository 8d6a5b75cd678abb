/** Checks one entry by itself. What a later release adds to the format is passed over, and named. */
import { createHash } from "node:crypto";
import * as Either from "effect/Either";
import * as ParseResult from "effect/ParseResult";
import * as Schema from "effect/Schema";
import type { Output } from "../api/commands.ts";
import { TrajectoryEntry, trajectoryFormat } from "../api/trajectories.ts";
import { damaged, type Found } from "./lines.ts";

export type EntryOf<Type extends TrajectoryEntry["type"]> = TrajectoryEntry & {
  readonly type: Type;
};

const Heading = Schema.Struct({
  sandbox: Schema.String.pipe(Schema.maxLength(255)),
  step: Schema.Int,
  atMs: Schema.JsonNumber,
  type: Schema.String,
});
export type Heading = typeof Heading.Type;

export interface Checked {
  readonly heading: Heading;
  /** Null for an event, which asks for nothing, and for a type that is unknown. */
  readonly entry: TrajectoryEntry | null;
  /** What it asks for that this release does not know. */
  readonly unknown: string | null;
}

// The union as a whole would blame every fault on `type`.
const schemaByType = new Map(
  TrajectoryEntry.members.flatMap((member) =>
    "fields" in member
      ? member.fields.type.literals.map((type: string) => [type, member] as const)
      : [],
  ),
) as ReadonlyMap<string, unknown> as ReadonlyMap<string, Schema.Schema<TrajectoryEntry>>;

const maxShownLength = 200;

export function shown(text: string): string {
  return text.length > maxShownLength ? `${text.slice(0, maxShownLength)}...` : text;
}

function decode<A>(schema: Schema.Schema<A>, { value, place }: Found): A {
  const decoded = Schema.decodeUnknownEither(schema)(value);
  if (Either.isRight(decoded)) return decoded.right;
  const { path, message } = ParseResult.ArrayFormatter.formatErrorSync(decoded.left)[0]!;
  const cause = message.replace(/^Expected/, "expected").replace(", actual ", ", got ");
  throw damaged(place, shown(`${path.join(".")}: ${cause}`));
}

function isWhole({ base64, totalBytes, omittedBytes }: Output): boolean {
  return Buffer.from(base64, "base64").length === totalBytes - omittedBytes;
}

/** Node decodes damaged base64 without a word. */
function isContentSound(entry: TrajectoryEntry): boolean {
  if (entry.type === "result") return isWhole(entry.stdout) && isWhole(entry.stderr);
  if (!("base64" in entry) || entry.base64 === null) return true;
  const bytes = Buffer.from(entry.base64, "base64");
  // The digest of an unpack is not that of its tar.
  if (entry.type === "unpack") return bytes.length % 512 === 0;
  return createHash("sha256").update(bytes).digest("hex") === entry.sha256;
}

function unknownFields(given: object, entry: TrajectoryEntry): string[] {
  const name = entry.type === "network" ? "rules" : "request";
  const partOf = (it: object): object => Object(Reflect.get(it, name)) as object;
  return Object.keys(partOf(given))
    .filter((field) => !Object.hasOwn(partOf(entry), field))
    .map((field) => `${name}.${field}`);
}

export function checkEntry(found: Found): Checked {
  const { value, place } = found;
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw damaged(place, "expected an entry of a trajectory, which is a JSON object");
  }
  // First, as another format may differ in any way.
  if ("format" in value && typeof value.format === "number" && value.format !== trajectoryFormat) {
    const advice = value.format > trajectoryFormat ? "; use a newer dsec" : "";
    throw damaged(place, `has format ${value.format}, and this reads ${trajectoryFormat}${advice}`);
  }
  const heading = decode(Heading, found);
  const schema = schemaByType.get(heading.type);
  if (schema === undefined) {
    const unknown = heading.type === "event" ? null : shown(`the type ${heading.type}`);
    return { heading, entry: null, unknown };
  }
  const entry = decode(schema, found);
  if (!isContentSound(entry)) throw damaged(place, "its base64 is damaged or has been changed");
  const fields = unknownFields(value, entry);
  return { heading, entry, unknown: fields.length > 0 ? shown(fields.join(", ")) : null };
}
