/** Templates: their names and tags, and the requests that build them. */
import * as Schema from "effect/Schema";
import { ImageName, integer, listOf } from "../../../sdk/api/fields.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { fieldProblem, hasCode } from "../../problem.ts";
import { noteForAudit } from "../http/auditing.ts";
import { demand } from "../http/exchange.ts";
import { FilesHash, Recipe } from "./builds/recipe.ts";
import { sizeFields } from "./creating.ts";
import { type Answer, type Call, projectOf, route } from "./routes.ts";
import {
  buildIdOf,
  defaultTag,
  imageNameOf,
  imageOfBuild,
  noSuchTemplate,
  splitName,
  tagOf,
} from "./templates.ts";
import { countOf, queryOf, readOptions, timeOf } from "./wire.ts";

const { optional, Struct } = Schema;
const Tag = Schema.String.pipe(
  Schema.pattern(/^\w[\w.-]{0,127}$/, { message: () => "expected letters, digits and . _ -" }),
);
const Tags = listOf(Tag, 0, 64);
const NewBuild = Struct({
  name: optional(ImageName),
  /** What older SDKs call the name. */
  alias: optional(ImageName),
  tags: optional(Tags),
  ...sizeFields,
  minFreeDiskMb: optional(integer(0, 2 ** 24)),
});
const Tagging = Struct({ target: ImageName, tags: Tags });
const Untagging = Struct({ name: ImageName, tags: Tags });
const linesPerPage = 100;

function checkLengths(name: string, tags: readonly string[]): void {
  if (tags.every((tag) => imageNameOf(name, tag).length <= limits.nameLength)) return;
  throw fieldProblem("tags", `a name and a tag have at most ${limits.nameLength} characters`);
}

async function request(call: Call): Promise<Answer> {
  demand(call, "run");
  const given = await readOptions(call.request, NewBuild);
  const { name, tag } = splitName(given.name ?? given.alias ?? "");
  if (name === "") throw fieldProblem("name", "is missing");
  const named = [...new Set([...(tag === undefined ? [] : [tag]), ...(given.tags ?? [])])];
  const tags = named.length > 0 ? named : [defaultTag];
  checkLengths(name, tags);
  noteForAudit(call.request, { name, tags });
  const { cpuCount: cpu, memoryMB: memoryMiB, minFreeDiskMb: diskMiB } = given;
  const order = { name, tags, cpu, memoryMiB, diskMiB };
  const buildID = await call.services.e2b.builds.rows.add(projectOf(call), order);
  return [202, { templateID: name, buildID, public: false, names: [name], aliases: [name], tags }];
}

async function start(call: Call): Promise<Answer> {
  demand(call, "run");
  const recipe = await readOptions(call.request, Recipe);
  await call.services.e2b.builds.start(projectOf(call), call.names[1]!, recipe);
  // Old JavaScript SDKs parse it.
  return [202, {}];
}

async function status(call: Call): Promise<Answer> {
  const { rows } = call.services.e2b.builds;
  const query = queryOf(call.request, ["logsOffset", "limit"]);
  const { id, order, status, failure, leader } = await rows.get(projectOf(call), call.names[1]!);
  const limit = Math.min(linesPerPage, countOf("limit", query.limit, linesPerPage));
  const from = countOf("logsOffset", query.logsOffset, 0);
  const logEntries = await rows.readLog(leader ?? id, from, limit);
  const logs = logEntries.map(({ message }) => message);
  const names = { templateID: order.name, buildID: id };
  return [200, { ...names, status, logs, logEntries, reason: failure ?? undefined }];
}

async function offerUpload(call: Call): Promise<Answer> {
  const { uploads } = call.services.e2b;
  const hash = call.names[1]!;
  if (!Schema.is(FilesHash)(hash)) throw fieldProblem("hash", "expected hexadecimal digits");
  const present = (await uploads.find(projectOf(call), hash)) !== undefined;
  return [201, { present, url: uploads.urlFor(call.request, call.apiKey, hash) }];
}

async function findAlias(call: Call): Promise<Answer> {
  const { templates } = call.services.e2b;
  const [project, reference] = [projectOf(call), call.names[0]!];
  const { name, tag } = splitName(reference);
  const found = await (tag === undefined
    ? templates.tagged(project, name).then(([first]) => first)
    : templates.find(project, reference));
  if (found === undefined) throw noSuchTemplate(reference);
  return [200, { templateID: name, public: false }];
}

async function listTags(call: Call): Promise<Answer> {
  queryOf(call.request, []);
  const { name } = splitName(call.names[0]!);
  const all = await call.services.e2b.templates.tagged(projectOf(call), name);
  if (all.length === 0) throw noSuchTemplate(name);
  const tags = all.map((it) => ({
    tag: tagOf(name, it.name),
    buildID: buildIdOf(it.definition),
    createdAt: timeOf(it.createdAtMs),
  }));
  return [200, tags];
}

async function addTags(call: Call): Promise<Answer> {
  const { templates } = call.services.e2b;
  const { target, tags } = await readOptions(call.request, Tagging);
  const { name } = splitName(target);
  checkLengths(name, tags);
  noteForAudit(call.request, { name: target, tags });
  const found = await templates.find(projectOf(call), target);
  if (found === undefined) throw noSuchTemplate(target);
  await templates.tag(projectOf(call), found.definition, name, tags);
  return [201, { tags, buildID: buildIdOf(found.definition) }];
}

/** Gives how many there were. */
async function removeImages(call: Call, names: readonly string[]): Promise<number> {
  let count = 0;
  for (const name of new Set(names)) {
    await call.services.catalogue.remove(projectOf(call), name).then(
      () => count++,
      (error: unknown) => hasCode(error, "not-found") || Promise.reject(error as Error),
    );
  }
  return count;
}

async function removeTags(call: Call): Promise<Answer> {
  const { name, tags } = await readOptions(call.request, Untagging);
  noteForAudit(call.request, { name, tags });
  const names = tags.map((tag) => imageNameOf(name, tag));
  if ((await removeImages(call, names)) === 0) throw noSuchTemplate(names.join());
  return [204];
}

/** A bare name takes its tags along, but no imported image that only shares the name. */
async function remove(call: Call): Promise<Answer> {
  const { name, tag } = splitName(call.names[0]!);
  const { templates } = call.services.e2b;
  const tagged = tag === undefined ? await templates.tagged(projectOf(call), name) : [];
  const own = tagged.flatMap(({ name, definition: { template } }) =>
    template === undefined ? [] : [name, imageOfBuild(template.buildId)],
  );
  const count = await removeImages(call, [imageNameOf(name, tag), ...own]);
  if (count === 0) throw noSuchTemplate(call.names[0]!);
  return [204];
}

export const templateRoutes = [
  route("requestBuild", "POST /v3/templates", "images", request),
  route("startBuild", "POST /v2/templates/*/builds/*", "images", start),
  route("buildStatus", "GET /templates/*/builds/*/status", "read", status),
  route("findAlias", "GET /templates/aliases/*", "read", findAlias),
  route("offerUpload", "GET /templates/*/files/*", "images", offerUpload),
  route("listTags", "GET /templates/*/tags", "read", listTags),
  route("addTags", "POST /templates/tags", "images", addTags),
  route("removeTags", "DELETE /templates/tags", "images", removeTags),
  route("removeTemplate", "DELETE /templates/*", "images", remove),
];
