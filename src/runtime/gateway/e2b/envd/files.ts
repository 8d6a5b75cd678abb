/** Downloads and uploads, which E2B serves as plain HTTP. */
import { Busboy, type BusboyHeaders } from "@fastify/busboy";
import * as Schema from "effect/Schema";
import { on } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { posix } from "node:path";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { Labels, Path } from "../../../../sdk/api/fields.ts";
import { fieldProblem, messageOf, problem, ProblemError } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { sendStream } from "../../http/answers.ts";
import { bodyOf } from "../../http/input.ts";
import { Transfer } from "../../transfers.ts";
import { patiently } from "../patience.ts";
import { unimplemented } from "../wire.ts";
import { metadataPrefix } from "./entries.ts";
import { root, type Visit } from "./visit.ts";

const metadataHeader = "x-metadata-";

async function checkedPath(visit: Visit, given: string | undefined): Promise<string> {
  if (!Schema.is(Path)(given)) throw fieldProblem("path", "expected the path of a file");
  return visit.resolve(given);
}

function open({ reach }: Visit, what: Parameters<typeof Transfer.open>[1]): Promise<Transfer> {
  return patiently(reach.isWanted, async () => Transfer.open(reach.route, what, root));
}

export async function download(
  visit: Visit,
  response: ServerResponse,
  path: string | undefined,
): Promise<void> {
  const transfer = await open(visit, { kind: "read-file", path: await checkedPath(visit, path) });
  response.once("close", () => void transfer.close());
  await transfer.during((it) => sendStream(response, "application/octet-stream", it.pages()));
}

function metadataIn({ headers }: IncomingMessage): Record<string, string> {
  const given = Object.entries(headers).filter(([name]) => name.startsWith(metadataHeader));
  const metadata = Object.fromEntries(
    given.map(([name, value]) => [name.slice(metadataHeader.length), String(value)]),
  );
  if (Schema.is(Labels)(metadata)) return metadata;
  throw fieldProblem("X-Metadata", "expected at most 64 names, and values of 255 bytes");
}

function decoded(request: IncomingMessage): Readable {
  const { "content-encoding": encoding = "identity" } = request.headers;
  if (encoding === "identity") return bodyOf(request);
  if (encoding !== "gzip") throw unimplemented("Content-Encoding", "any but gzip");
  // Its error may come after the pipeline has let go of it, and before it has a reader.
  return pipeline(bodyOf(request), createGunzip().on("error", ignore), ignore);
}

/** Each is read to its end before the next. */
async function* filesIn(
  request: IncomingMessage,
): AsyncGenerator<[name: string | undefined, Readable]> {
  const { headers } = request;
  if (!headers["content-type"]?.startsWith("multipart/")) {
    yield [undefined, decoded(request)];
    return;
  }
  // Clients send text as a part without a file name.
  const isPartAFile = (): boolean => true;
  const parser = new Busboy({ headers: headers as BusboyHeaders, preservePath: true, isPartAFile });
  const unread = new Set<Readable>();
  parser.on("file", (_, content) => {
    unread.add(content.on("error", ignore).on("end", () => unread.delete(content)));
  });
  const parts = on(parser, "file", { close: ["finish"] });
  pipeline(decoded(request), parser, (error) => {
    // Or a file that was cut short would wait for its rest.
    if (error) unread.forEach((content) => content.destroy(error));
  });
  for await (const part of parts) {
    const [, content, name] = part as [string, Readable, string | undefined];
    yield [name, content];
  }
}

export async function upload(
  visit: Visit,
  request: IncomingMessage,
  givenPath: string | undefined,
): Promise<object[]> {
  const metadata = metadataIn(request);
  const pairs = Object.entries(metadata).map(([name, it]) => [metadataPrefix + name, it] as const);
  const { user: owner } = await visit.view();
  const written: object[] = [];
  try {
    for await (const [name, content] of filesIn(request)) {
      if (givenPath !== undefined && written.length > 0) {
        throw fieldProblem("path", "names one file, and the body has several");
      }
      const path = await checkedPath(visit, givenPath ?? name);
      const transfer = await open(visit, { kind: "write-file", path, mode: null, owner });
      await transfer.during((it) => it.fillFrom(content));
      const attributes = Object.fromEntries(pairs);
      const change = { action: "set-attributes", path, attributes, user: root } as const;
      if (pairs.length > 0) await visit.reach.ask("changeEntry", { change });
      written.push({
        name: posix.basename(path),
        type: "file",
        path,
        ...(pairs.length > 0 && { metadata }),
      });
    }
  } catch (error) {
    if (error instanceof ProblemError) throw error;
    throw problem("invalid", `the body is damaged or cut short: ${messageOf(error)}`);
  }
  return written;
}
