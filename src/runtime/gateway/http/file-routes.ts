import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { finished } from "node:stream";
import { EntryChange } from "../../../sdk/api/entries.ts";
import { api } from "../../../sdk/api/routes.ts";
import { recordsToTar, tarToRecords } from "../../agent/record-tars.ts";
import { UploadDigest } from "../../agent/upload-digest.ts";
import type { TransferKind } from "../../link/messages.ts";
import { fieldProblem, quoted } from "../../problem.ts";
import type { Services } from "../services.ts";
import { Transfer } from "../transfers.ts";
import { sendStream } from "./answers.ts";
import { answered, type Exchange, type GroupLayer, route } from "./exchange.ts";
import { bodyOf, readJson } from "./input.ts";

const send = (...answer: Parameters<typeof sendStream>): Promise<typeof answered> =>
  sendStream(...answer).then(() => answered);

export function fileRoutes({ edges }: Services): GroupLayer<"files"> {
  const open = async (
    { caller, response }: Exchange,
    id: string,
    what: TransferKind,
    user?: string,
    key?: string,
  ): Promise<Transfer> => {
    const transfer = await Transfer.open(edges.route(caller, id), what, user, key);
    // A pipe that stays silent would otherwise be waited on long after its client has left.
    finished(response, () => void transfer.close());
    return transfer;
  };
  const upload = async (
    exchange: Exchange,
    id: string,
    what: TransferKind & { readonly kind: "write-file" | "unpack" },
    { user, key }: { readonly user?: string | undefined; readonly key?: string | undefined },
    read: () => AsyncIterable<Uint8Array>,
  ): Promise<void> => {
    const { link, target } = edges.route(exchange.caller, id);
    const earlier =
      key && (await link.ask("findUpload", { ...target, key, what, user: user ?? null }));
    if (!earlier)
      return (await open(exchange, id, what, user, key)).during((it) => it.fillFrom(read()));
    const digest = new UploadDigest(what.kind);
    for await (const bytes of read()) digest.add(bytes);
    if (digest.sha256 === earlier.sha256) return;
    throw fieldProblem("key", `${quoted(key)} was used for other content`, "conflict");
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
        route((exchange, { path: { id }, urlParams: { path, mode = null, owner, ...rest } }) =>
          upload(exchange, id, { kind: "write-file", path, mode, owner }, rest, () =>
            bodyOf(exchange.request),
          ),
        ),
      )
      .handleRaw(
        "unpack",
        route((exchange, { path: { id }, urlParams: { path, owner, ...rest } }) =>
          upload(exchange, id, { kind: "unpack", path, owner }, rest, () =>
            tarToRecords(bodyOf(exchange.request)),
          ),
        ),
      )
      .handleRaw(
        "list",
        route(async ({ caller }, { path: { id }, urlParams: { path, depth = 1, user = null } }) => {
          const { link, target } = edges.route(caller, id);
          return { entries: await link.ask("listEntries", { ...target, path, depth, user }) };
        }),
      )
      .handleRaw(
        "change",
        route(async ({ caller, request }, { path }) => {
          const change = await readJson(request, EntryChange);
          const { link, target } = edges.route(caller, path.id);
          return link.ask("changeEntry", { ...target, change });
        }),
      ),
  );
}
