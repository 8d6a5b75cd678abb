import type { KeyInfo } from "../sdk/api/keys.ts";
import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag, operand, repeated, toggle } from "./definition.ts";
import { doToEach } from "./each.ts";
import { formatTime, printJson, printLines, printList, say } from "./print.ts";
import { duration, listed } from "./sandbox-input.ts";

const inputs = {
  project: operand("PROJECT", "A path such as research/agents: your own, or one below it."),
  name: flag("--name", "TEXT", "Who or what holds it."),
  can: listed(
    flag(
      "--can",
      "PERMISSION,...",
      "read, run and images by default. Also: delegate, audit, monitor, operate, admin.",
    ),
  ),
  ttlMs: duration("--ttl", "How long it lasts. By default, as long as your own key."),
  json: jsonFlag,
};

const columns: Readonly<Record<string, (key: KeyInfo) => string>> = {
  ID: (it) => it.id,
  PROJECT: (it) => it.project,
  ADMIN: (it) => (it.admin ? "yes" : "no"),
  CREATED: (it) => formatTime(it.createdAtMs),
  EXPIRES: (it) => (it.expiresAtMs === null ? "never" : formatTime(it.expiresAtMs)),
  MAKER: (it) => it.madeBy ?? "-",
  CAN: (it) => (it.admin ? "all" : it.permissions.join(",")),
  NAME: (it) => it.name ?? "",
};

export const keyCreate = define(inputs, async ({ project, can, json, ...options }) => {
  const permissions = can?.flatMap((it) => it.split(",")) as KeyInfo["permissions"] | undefined;
  const key = await new Dsec().keys.create(project, { ...options, permissions });
  if (json) return printJson(key);
  printLines([key.secret]);
  say(`Made the key ${key.id}. Its secret cannot be shown again.`);
});

export const keyList = define({ json: jsonFlag }, async ({ json }) => {
  printList(await new Dsec().keys.list(), json, columns);
});

export const keySelf = define({ json: jsonFlag }, async ({ json }) => {
  const key = await new Dsec().keys.self();
  if (json) printJson(key);
  else printList([key], false, columns);
});

export const keyRemove = define(
  {
    ids: repeated(operand("ID", "From dsec key ls.")),
    adopt: toggle("--adopt", "Keep the keys that it made, as if your key had made them."),
  },
  async ({ ids, adopt }) => {
    const { keys } = new Dsec();
    printLines(await doToEach(ids, (id) => keys.revoke(id, { adopt: adopt || undefined })));
  },
);
