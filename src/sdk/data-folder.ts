import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

/** Where `dsec up` keeps its state, and the `client.env` by which clients find it. */
export function defaultDataFolder(): string {
  if (process.getuid?.() === 0) return "/var/lib/dsec";
  const chosen = process.env.XDG_DATA_HOME ?? "";
  // The XDG specification has a relative path ignored.
  return join(isAbsolute(chosen) ? chosen : join(homedir(), ".local", "share"), "dsec");
}
