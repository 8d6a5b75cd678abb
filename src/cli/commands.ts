/** Every command. Only the one that is asked for is loaded. */
import type { Entry } from "./command-line.ts";
import type { Definition } from "./definition.ts";
import type { EffectCommand } from "./effect-command.ts";

function entry(name: string, description: string, load: Entry["load"]): Entry {
  return { name, description, load };
}

/** For a command that may be written for `@effect/cli`, which takes most of a second to load. */
async function adapted(command: Definition | EffectCommand): Promise<Definition> {
  if ("parameters" in command) return command;
  return (await import("./effect-command.ts")).fromEffectCommand(command);
}

// prettier-ignore
export const commands: readonly Entry[] = [
  entry("up", "Run a gateway and an edge on this machine.",
    async () => (await import("./up.ts")).up),
  entry("doctor", "Say which backends work here, and how to install the rest.",
    async () => adapted((await import("./doctor.ts")).doctor)),
  entry("image import", "Make an image of a folder, a tar, an OCI layout or a registry's image.",
    async () => (await import("./image.ts")).imageImport),
  entry("image ls", "List images.",
    async () => (await import("./image.ts")).imageList),
  entry("image rm", "Remove images.",
    async () => (await import("./image.ts")).imageRemove),
  entry("create", "Start a sandbox, and print its id.",
    async () => (await import("./create.ts")).create),
  entry("exec", "Run a command in a sandbox, and pass on its output and exit code.",
    async () => (await import("./exec.ts")).exec),
  entry("logs", "Follow a command's output, or list a sandbox's commands.",
    async () => (await import("./logs.ts")).logs),
  entry("kill", "Signal a command and all that it started.",
    async () => (await import("./kill.ts")).kill),
  entry("shell", "Open a terminal in a sandbox.",
    async () => (await import("./shell.ts")).shell),
  entry("cp", "Copy a file or folder into or out of a sandbox.",
    async () => (await import("./cp.ts")).cp),
  entry("http", "Send a request to a port in a sandbox.",
    async () => (await import("./http.ts")).http),
  entry("call", "Run code in a sandbox of its own, of which nothing is left.",
    async () => (await import("./call.ts")).call),
  entry("ls", "List sandboxes.",
    async () => (await import("./ls.ts")).ls),
  entry("inspect", "Describe a sandbox, and how it ended if it has.",
    async () => (await import("./inspect.ts")).inspect),
  entry("rm", "Remove sandboxes, and print their ids.",
    async () => (await import("./rm.ts")).rm),
  entry("key create", "Make an API key for a project, and print its secret.",
    async () => (await import("./key.ts")).keyCreate),
  entry("key ls", "List API keys.",
    async () => (await import("./key.ts")).keyList),
  entry("key rm", "Revoke API keys.",
    async () => (await import("./key.ts")).keyRemove),
  entry("replay", "Run a daemon's recorded events again, and compare the decisions.",
    async () => adapted((await import("./replay.ts")).replay)),
  entry("sim", "Simulate a workload on a cluster under a policy.",
    async () => (await import("./sim.ts")).sim),
  entry("trace generate", "Write a scenario's workload as a trace, as if nothing ever waited.",
    async () => (await import("./trace-generate.ts")).traceGenerate),
  entry("trace convert", "Write a trace in the native format, sorted by arrival.",
    async () => (await import("./trace-convert.ts")).traceConvert),
  entry("trace stats", "Describe a trace: its size, peaks and percentiles.",
    async () => (await import("./trace-stats.ts")).traceStats),
];
