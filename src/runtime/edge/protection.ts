/** Has a new sandbox's agent protect the paths that its create names. */
import { constants } from "node:os";
import type { Setup } from "../link/messages.ts";
import { fieldProblem, quoted } from "../problem.ts";
import type { AgentLine } from "./agent-line.ts";
import { launchOfCommand } from "./launch.ts";

const { ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG, EXDEV, EBUSY } = constants.errno;

/** What the request is to blame for. */
const causes = new Map([
  [ENOENT, "is not in the image"],
  [ENOTDIR, "is not in the image"],
  [ELOOP, "leads through too many links"],
  [ENAMETOOLONG, "is too long, or leads to a path that is"],
  [EXDEV, "leads into /dev, /proc or /sys, which are not the image's"],
  [EBUSY, "is the root, which must stay writable; name the folders in it"],
]);

export async function protectPaths(line: AgentLine, setup: Setup): Promise<void> {
  const { protect: paths = [] } = setup;
  if (paths.length === 0) return;
  const plain = launchOfCommand({ command: "", cwd: "/" }, [], { ...setup, env: {}, secrets: {} });
  const launch = { ...plain, program: { kind: "protect", paths } } as const;
  const number = (await line.start(launch, () => Promise.resolve(true)))!;
  const { end, stdout } = await line.use((it) => it.collect(number));
  await line.use((it) => it.acknowledge(number));
  if (end.exitCode === 0) return;
  const path = paths[Number.parseInt(Buffer.from(stdout.head).toString())];
  if (path === undefined) throw new Error(`the protecting of its paths ended as ${end.cause}`);
  const cause = causes.get(end.exitCode);
  if (cause !== undefined) throw fieldProblem("protect", `${quoted(path)} ${cause}`);
  throw new Error(`cannot protect ${quoted(path)}: errno ${end.exitCode}`);
}
