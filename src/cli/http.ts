import { Dsec } from "../sdk/client.ts";
import {
  define,
  flag,
  operand,
  optionalOperand,
  parsed,
  refuse,
  repeated,
  required,
  toggle,
} from "./definition.ts";
import { passOn, printLines, say } from "./print.ts";
import { sandboxId, wholeNumber } from "./sandbox-input.ts";

/** As curl has it. */
const httpErrorExitCode = 22;

const inputs = {
  id: sandboxId,
  port: required(wholeNumber(operand("PORT", "A port on the sandbox's loopback."))),
  path: optionalOperand("PATH", "With its query. / by default."),
  method: parsed(
    flag("--method", "NAME", "GET by default, or POST with a body."),
    "a method such as PUT",
    (it) => /^(?!CONNECT$|TRAC[EK]$)[A-Z-]+$/.exec(it.toUpperCase())?.[0],
  ),
  headers: repeated(
    parsed(flag("--header", "NAME:VALUE", "Add a header."), "NAME: VALUE, in ASCII", (it) =>
      /^([\w!#$%&'*+.^`|~-]+):([\t -~]*)$/.exec(it)?.slice(1),
    ),
  ),
  data: flag("--data", "TEXT", "The body."),
  stdin: toggle("--stdin", "Send stdin as the body.", "-i"),
  include: toggle("--include", "Print the status and the headers before the body."),
};

export const http = define(inputs, async ({ id, port, path, data, stdin, include, ...given }) => {
  if (stdin && data !== undefined) refuse("give either --data or --stdin");
  const body = stdin ? process.stdin : (data ?? null);
  const method = given.method ?? (body === null ? "GET" : "POST");
  if (body !== null && ["GET", "HEAD"].includes(method)) refuse(`${method} cannot have a body`);
  try {
    const init = { method, headers: given.headers, body };
    const response = await new Dsec().sandbox(id).fetch(port, path, init);
    const status = `HTTP ${response.status} ${response.statusText}`;
    if (include) printLines([status, ...[...response.headers].map((it) => it.join(": ")), ""]);
    for await (const bytes of response.body ?? [])
      await passOn(process.stdout, bytes as Uint8Array);
    if (response.status < 400) return;
    say(`dsec: ${status}`);
    process.exitCode = httpErrorExitCode;
  } finally {
    if (stdin) process.stdin.destroy();
  }
});
