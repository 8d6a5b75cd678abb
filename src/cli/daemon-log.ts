/** The one log of a daemon's process, on stderr. */
import type { LiveConfig } from "../runtime/config.ts";
import { Log, type LogFormat, type LogOptions } from "../runtime/log.ts";
import { type LogDetail, messageOf } from "../runtime/problem.ts";
import { flag, parsed } from "./definition.ts";
import { say } from "./print.ts";

const secretVariables = [
  ...["DSEC_API_KEY", "DSEC_JOIN_TOKEN", "PGPASSWORD"],
  ...["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
];

export const logFormatFlag = parsed(
  flag("--log-format", "FORMAT", "text, the default, or json for one object a line."),
  "text or json",
  (it) => (it === "text" || it === "json" ? it : undefined),
);

function logOf(role: LogOptions["role"], format: LogFormat): Log {
  const secrets = secretVariables.map((name) => process.env[name]?.trim());
  // What `say` escapes within JSON reads back the same.
  return new Log({ role, format, secrets, write: say });
}

let log = logOf("up", "text");

/** The flag wins over the configuration. */
export function startLog(
  role: LogOptions["role"],
  given: LogFormat | undefined,
  config: LiveConfig,
): void {
  log = logOf(role, given ?? config.log.format);
  if (!logsJson()) return;
  process.removeAllListeners("warning").on("warning", ({ message }) => warn(message));
  process.on("uncaughtException", (error) => {
    log.add("error", messageOf(error), { event: "crashed", stack: (error as Error | null)?.stack });
    process.exit(1);
  });
}

export function logsJson(): boolean {
  return log.format === "json";
}

export function warn(message: string, detail: LogDetail = { event: "warning" }): void {
  log.add("warn", message, detail);
}

export function inform(message: string, detail: LogDetail): void {
  log.add("info", message, detail);
}

export function logFailure(message: string): void {
  log.add("error", message, { event: "failed" });
}
