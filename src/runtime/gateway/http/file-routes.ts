import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import type { ServerResponse } from "node:http";
import { finished } from "node:stream";
import { pipeline } from "node:stream/promises";
import { api } from "../../../sdk/api/routes.ts";
import { recordsToTar, tarToRecords } from "../../agent/records.ts";
import type { TransferKind } from "../../link/messages.ts";
import type { Services } from "../services.ts";
import { Transfer } from "../transfers.ts";
import { answered, type Exchange, type GroupLayer, route } from "./exchange.ts";
import { bodyOf } from "./input.ts";

/** The status waits for the first bytes, so that an early failure still gets a proper answer. */
async function send(
  response: ServerResponse,
  type: string,
  body: AsyncIterable<Uint8Array>,
): Promise<typeof answered> {
  const parts = body[Symbol.asyncIterator]();
  const first = await parts.next();
  response.writeHead(200, { "content-type": type, "x-content-type-options": "nosniff" });
  if (first.done !== true) response.write(first.value);
  await pipeline({ [Symbol.asyncIterator]: () => parts }, response);
  return answered;
}

export function fileRoutes({ edges }: Services): GroupLayer<"files"> {
  const open = async (
    { project, response }: Exchange,
    id: string,
    what: TransferKind,
    user?: string,
  ): Promise<Transfer> => {
    const transfer = await Transfer.open(edges.route(project, id), what, user);
    // A pipe that stays silent would otherwise be waited on long after its client has left.
    finished(response, () => void transfer.close());
    return transfer;
  };
  return HttpApiBuilder.group(api, "files", (handlers) =>
    handlers
      .handleRaw(
        "read",
        route(async (exchange, { path: { id }, urlParams: { path, user } }) => {
          const transfer = await open(exchange, id, { kind: "read-file", path }, user);
          return transfer.during((it) =>
            send(exchange.response, "application/octet-stream", it.pages()),
          );
        }),
      )
      .handleRaw(
        "pack",
        route(async (exchange, { path: { id }, urlParams: { path, user } }) => {
          const transfer = await open(exchange, id, { kind: "pack", path }, user);
          return transfer.during((it) =>
            send(exchange.response, "application/x-tar", recordsToTar(it.pages())),
          );
        }),
      )
      .handleRaw(
        "write",
        route(async (exchange, { path: { id }, urlParams }) => {
          const { path, user, mode = null } = urlParams;
          const transfer = await open(exchange, id, { kind: "write-file", path, mode }, user);
          return transfer.during((it) => it.fillFrom(bodyOf(exchange.request)));
        }),
      )
      .handleRaw(
        "unpack",
        route(async (exchange, { path: { id }, urlParams: { path, user } }) => {
          const transfer = await open(exchange, id, { kind: "unpack", path }, user);
          return transfer.during((it) => it.fillFrom(tarToRecords(bodyOf(exchange.request))));
        }),
      ),
  );
}
