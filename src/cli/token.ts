import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag, operand, repeated } from "./definition.ts";
import { doToEach } from "./each.ts";
import { formatTime, printJson, printLines, printList, say } from "./print.ts";

const name = flag("--name", "TEXT", "Which edges it is for.");

export const tokenCreate = define({ name, json: jsonFlag }, async ({ name, json }) => {
  const token = await new Dsec().joinTokens.create(name);
  if (json) return printJson(token);
  printLines([token.secret]);
  say(`Made the join token ${token.id}. Its secret cannot be shown again.`);
});

export const tokenList = define({ json: jsonFlag }, async ({ json }) => {
  printList(await new Dsec().joinTokens.list(), json, {
    ID: (it) => it.id,
    CREATED: (it) => formatTime(it.createdAtMs),
    NAME: (it) => it.name ?? "",
  });
});

export const tokenRemove = define(
  { ids: repeated(operand("ID", "From dsec token ls.")) },
  async ({ ids }) => {
    const { joinTokens } = new Dsec();
    printLines(await doToEach(ids, (id) => joinTokens.revoke(id)));
  },
);
