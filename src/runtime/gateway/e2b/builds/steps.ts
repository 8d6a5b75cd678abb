/** Carries out a recipe's steps in the sandbox of its build. */
import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { CommandRequest } from "../../../../sdk/api/commands.ts";
import type { UserView } from "../../../link/file-calls.ts";
import { problem } from "../../../problem.ts";
import { root } from "../envd/visit.ts";
import { loginShell, outputOf } from "../output.ts";
import type { Reach } from "../patience.ts";
import { copyInto } from "./copy.ts";
import { type BuildLog, maxLineLength } from "./log.ts";
import type { Step } from "./recipe.ts";

type Variables = Readonly<Record<string, string>>;

/** What steps hand on to later ones, and to the template. */
export interface BuildState {
  user: string;
  /** Null for the user's home. */
  cwd: string | null;
  env: Variables;
}

const linesInReason = 5;

/** Many images lack useradd. Its arguments are the name, and "sudo" or nothing. */
const addUserScript = `set -e
if ! grep -q "^$1:" /etc/passwd 2>/dev/null; then
  shell=/bin/sh; if [ -x /bin/bash ]; then shell=/bin/bash; fi
  mkdir -p /etc /home; touch /etc/passwd /etc/group
  if command -v useradd >/dev/null && ! grep -q "^$1:" /etc/group; then useradd -m -s $shell "$1"
  else
    id=1000; while grep -q "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
    echo "$1:x:$id:$id::/home/$1:$shell" >> /etc/passwd
    if ! grep -q "^$1:" /etc/group; then echo "$1:x:$id:" >> /etc/group; fi
    mkdir -p "/home/$1"; chown $id:$id "/home/$1"
  fi
fi
if [ -n "$2" ]; then
  # One file for all, as sudo passes over a name with a dot.
  mkdir -p /etc/sudoers.d; echo "$1 ALL=(ALL:ALL) NOPASSWD: ALL" >> /etc/sudoers.d/e2b
  chmod 440 /etc/sudoers.d/e2b
fi`;

/** The forms that a Dockerfile allows. No shell reads the text. */
function expanded(text: string, variables: Variables): string {
  const pattern = /\\(\$)|\$([a-z_]\w*)|\$\{([a-z_]\w*)(?:(:?)([-+])((?:\$\{\w+\}|[^}])*))?\}/gi;
  return text.replace(pattern, (...found: (string | undefined)[]) => {
    const [, escaped, bare, name = bare ?? "", colon, operator, word = ""] = found;
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    const isSet = colon === ":" ? Boolean(value) : value !== undefined;
    if (operator === "+") return isSet ? expanded(word, variables) : "";
    return escaped ?? (operator === "-" && !isSet ? expanded(word, variables) : (value ?? ""));
  });
}

export class Steps {
  readonly state: BuildState;
  private readonly reach: Reach;
  private readonly log: BuildLog;
  private readonly imageEnv: Variables;

  constructor(reach: Reach, log: BuildLog, imageEnv: Variables, state: BuildState) {
    this.reach = reach;
    this.log = log;
    this.imageEnv = imageEnv;
    this.state = state;
  }

  /** As in E2B, a name that the image lacks gets an account. */
  async become(user: string, maySudo = false): Promise<void> {
    const [name = ""] = user.split(":");
    if (name !== "root" && /^[a-z_][\w.-]{0,31}$/i.test(name)) {
      const argv = ["/bin/sh", "-c", addUserScript, "sh", name, maySudo ? "sudo" : ""];
      await this.run({ argv, user: root, cwd: "/" });
    }
    await this.viewAs(user);
    this.state.user = user;
  }

  /** `tar` is given for a COPY. */
  async take({ type, args }: Step, tar: () => Readable): Promise<void> {
    const { state, reach } = this;
    const [first = "", second] = args;
    const user = (type === "RUN" && second) || state.user;
    const { name, home, hasBash } = await this.viewAs(user);
    const cwd = state.cwd ?? home;
    const known: Variables = { HOME: home, ...this.imageEnv, ...state.env };
    const expand = (text = ""): string => expanded(text, known);
    if (type === "RUN") {
      const env = { USER: name, LOGNAME: name, ...state.env };
      await this.run({ argv: loginShell(hasBash, known.PATH ?? "", first), user, cwd, env });
    } else if (type === "ENV") {
      const pairs = args.flatMap((it, at) => (at % 2 === 0 ? [[it, expand(args[at + 1])]] : []));
      state.env = { ...state.env, ...(Object.fromEntries(pairs) as Variables) };
    } else if (type === "WORKDIR") {
      const path = posix.resolve(state.cwd ?? "/", expand(first));
      const change = { action: "make-folder", path, user: root, owner: user } as const;
      await reach.ask("changeEntry", { change });
      state.cwd = path;
    } else if (type === "USER") {
      await this.become(expand(first), second === "true");
    } else {
      const isFolder = /(^|\/)\.{0,2}$/.test(expand(second));
      const target = posix.resolve(cwd, expand(second)) + (isFolder ? "/" : "");
      const mode = args[3] ? parseInt(args[3], 8) : undefined;
      await copyInto(reach, { source: first, target, owner: expand(args[2]) || user, mode, tar });
    }
  }

  private viewAs(user: string): Promise<UserView> {
    return this.reach.ask("viewAsUser", { user });
  }

  private async run(given: CommandRequest): Promise<void> {
    const command = randomUUID();
    const request = { ...given, mergeStderr: true, lossless: true };
    await this.reach.ask("run", { command, request, files: [], waitMs: 0 });
    const decoder = new StringDecoder();
    let [unfinished, latest] = ["", [] as string[]];
    for await (const told of outputOf(this.reach, command)) {
      const text = told.stream === null ? `${decoder.end()}\n` : decoder.write(told.bytes);
      const pieces = (unfinished + text).split(/[\r\n]+/).map((it) => it.slice(0, maxLineLength));
      unfinished = pieces.pop()!;
      const lines = pieces.filter((it) => it !== "");
      lines.forEach((it) => this.log.pass(it));
      latest = [...latest, ...lines].slice(-linesInReason);
      if (told.stream !== null) continue;
      const { outcome, exitCode, platformFault } = told.end;
      if (exitCode === 0 && !platformFault) return;
      const how = outcome === "exited" ? `exit status ${exitCode}` : outcome;
      const blame = platformFault ? ", which is the platform's fault" : "";
      throw problem("conflict", [`it failed (${how}${blame})`, ...latest].join("\n"));
    }
    throw problem("unavailable", "the build was given up");
  }
}
