import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import * as HttpApiSchema from "@effect/platform/HttpApiSchema";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { ChangedEntry, EntryChange, EntryList } from "../entries.ts";
import { Key, Name, Path } from "../fields.ts";
import { limits } from "../limits.ts";
import { Needs } from "../permissions.ts";
import { InputRequest } from "../screen.ts";
import { Bytes, Count, InSandbox, param, Tar } from "./parts.ts";

const transferFields = {
  path: Path.annotations({ description: "Relative to the sandbox's working folder." }),
  user: param(Name, "Whose rights apply, and who owns new files. The sandbox's user by default."),
};
const TransferQuery = Schema.Struct(transferFields);
const UnpackQuery = Schema.Struct({
  ...transferFields,
  owner: param(Name, "Who gets the files and new folders instead, if `user` is root."),
  key: param(Key, "A repeat with the same key and content writes nothing."),
});
const UploadQuery = Schema.Struct({
  ...UnpackQuery.fields,
  mode: param(
    Count(0o7777),
    "In decimal. By default an old file keeps its own, and a new one gets 0644.",
  ),
});

const ListQuery = Schema.Struct({
  ...transferFields,
  depth: param(Count(limits.listDepth), "1, the default, is what it holds. 0 is the path itself."),
});

export const files = Group.make("files")
  .annotate(Needs, "run")
  .add(
    Endpoint.get("read", "/sandboxes/:id/file")
      .setPath(InSandbox)
      .setUrlParams(TransferQuery)
      .addSuccess(Bytes),
  )
  .add(
    Endpoint.put("write", "/sandboxes/:id/file")
      .setPath(InSandbox)
      .setUrlParams(UploadQuery)
      .setPayload(Bytes)
      .annotate(Description, "Makes missing folders. An upload that breaks off changes no file."),
  )
  .add(
    Endpoint.get("pack", "/sandboxes/:id/archive")
      .setPath(InSandbox)
      .setUrlParams(TransferQuery)
      .addSuccess(Tar)
      .annotate(Description, "A folder as the entry `./` and all below it; a file under its name."),
  )
  .add(
    Endpoint.put("unpack", "/sandboxes/:id/archive")
      .setPath(InSandbox)
      .setUrlParams(UnpackQuery)
      .setPayload(Tar)
      .annotate(Description, "Unpacks a tar into a folder, which it makes if need be."),
  )
  .add(
    Endpoint.get("list", "/sandboxes/:id/entries")
      .setPath(InSandbox)
      .setUrlParams(ListQuery)
      .addSuccess(EntryList)
      .annotate(Description, "Sorted by path. It follows no symlink below the folder."),
  )
  .add(
    Endpoint.post("change", "/sandboxes/:id/entries")
      .setPath(InSandbox)
      .setPayload(EntryChange)
      .addSuccess(ChangedEntry)
      .annotate(Description, "Makes a folder, moves, removes with all below, or sets attributes."),
  );

export const screens = Group.make("screens")
  .annotate(Needs, "run")
  .add(
    Endpoint.get("capture", "/sandboxes/:id/screen")
      .setPath(InSandbox)
      .addSuccess(HttpApiSchema.Uint8Array({ contentType: "image/png" })),
  )
  .add(
    Endpoint.post("send", "/sandboxes/:id/screen/input")
      .setPath(InSandbox)
      .setPayload(InputRequest)
      .annotate(Description, "Keyboard and pointer. A repeat does it all again."),
  );
