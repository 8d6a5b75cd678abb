/** Commands and transfers, in sandboxes that live or have ended. */
import { constants } from "node:os";
import type { AgentSession } from "../agent/session.ts";
import { fingerprintOf } from "../fingerprint.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls, Target } from "../link/messages.ts";
import { ignore } from "../promises.ts";
import { within } from "../time.ts";
import type { Begun } from "./commands.ts";
import { find, type Found, use, visit, wake } from "./finding.ts";
import { unlessOver } from "./launch.ts";
import type { LiveNode } from "./node.ts";
import { endedProblem } from "./record.ts";
import * as Results from "./results.ts";
import type { Inside } from "./inside.ts";
import type { Step } from "./step-log.ts";
import type { Trajectory } from "./trajectory.ts";

type EdgeHandlers = Handlers<typeof edgeCalls>;
type InsideCalls =
  | ("run" | "wait" | "listCommands" | "readOutput" | "writeStdin" | "resize" | "kill")
  | ("listRunning" | "letGo")
  | `${"open" | "read" | "write" | "close"}Transfer`;
type InCommand = Target & { readonly command: string };

const resultWaitMs = 5000;

export function insideRequests(node: LiveNode): Pick<EdgeHandlers, InsideCalls> {
  const log = node.journal.commands;

  async function findCommand(
    { record, live }: Found,
    id: string,
  ): Promise<(Begun & { isOver: boolean }) | null> {
    const running = await live?.inside?.commands.find(id);
    if (running) return { ...running, isOver: false };
    const finished = await Results.findFinished(log, record, id);
    return (
      finished && {
        header: finished.header,
        result: Promise.resolve(finished.result),
        isOver: true,
      }
    );
  }

  async function visitCommand(
    target: InCommand,
    resumes = true,
  ): Promise<[Found, Begun & { isOver: boolean }]> {
    const found = await visit(node, target, resumes);
    const command = await findCommand(found, target.command);
    if (command === null) throw Results.noSuchCommand(target.command);
    return [found, command];
  }

  /** Input to a command that has ended is dropped, as a terminal drops it. */
  async function steer(
    target: InCommand,
    stepOf: (trajectory: Trajectory) => Step,
    task: (agent: AgentSession, number: number) => Promise<void>,
  ): Promise<void> {
    const [found, { header, isOver }] = await visitCommand(target);
    if (isOver) return;
    const { pauses, trajectory } = found.live!;
    await pauses.untilAwake();
    // First, as the command's result may come before the agent's answer.
    await trajectory.append(stepOf(trajectory));
    await use(found, ({ line }) =>
      line.use((agent) => task(agent, header.number).catch(unlessOver)),
    );
  }

  const inside = async <A>(target: Target, task: (inside: Inside) => Promise<A>): Promise<A> =>
    use(await wake(node, target), task);

  return {
    async run({ command: id, request, files, waitMs, tellsPid, ...target }) {
      const found = await visit(node, target);
      const isPaused = (found.live?.pauses.state ?? "running") !== "running";
      const isRecorded =
        request.shell !== undefined && (await log.hasResult(found.record.id.serial, id));
      // A recorded result need not wait for room on the node, or behind a later command of its shell.
      const known = isPaused || isRecorded ? await findCommand(found, id) : null;
      if (known === null) await found.live?.pauses.untilAwake();
      // How the output is read may differ between tries.
      const fingerprint = fingerprintOf({ ...request, key: undefined, lossless: undefined });
      const begun =
        known ??
        (found.record.end === null
          ? await use(found, ({ commands }) => commands.run(id, fingerprint, request, files))
          : await findCommand(found, id));
      if (begun === null) throw endedProblem(found.record);
      Results.checkSameRequest(begun.header, fingerprint);
      const result = found.live?.pauses.unlessResumeFails(begun.result) ?? begun.result;
      const info = Results.infoOfCommand(begun.header, await within(waitMs, result));
      return tellsPid ? { ...info, pid: begun.pid } : info;
    },
    async wait({ waitMs, resumes, ...target }) {
      const { record, live } = await find(node, target);
      // One that an earlier daemon paused takes no request until it runs.
      const staysPaused = !resumes && record.pausedAtMs !== null && record.end === null;
      const known = staysPaused ? await log.find(record.id.serial, target.command) : null;
      if (staysPaused && known === null) throw Results.noSuchCommand(target.command);
      if (known?.result) return Results.infoOfCommand(known.header, known.result);
      const begun = visitCommand(target, resumes).then(([, command]) => command);
      const { header } = known ?? (await begun);
      const ending = begun.then((it) => it.result);
      const result = resumes && live !== null ? live.pauses.unlessResumeFails(ending) : ending;
      return Results.infoOfCommand(header, await within(waitMs, result));
    },
    listCommands: async (target) => Results.listCommands(log, (await find(node, target)).record),
    listRunning: (target) => inside(target, ({ commands }) => commands.describeAll()),
    async letGo(target) {
      const found = await find(node, target);
      const number = (await found.live?.inside?.commands.find(target.command))?.header.number;
      if (number === undefined) return;
      await use(found, ({ line }) =>
        line.useUnlessSuspended((agent) => agent.letGo(number).catch(unlessOver)),
      );
    },
    async readOutput({ from, waitMs, resumes, ...target }) {
      const [found, { header, result, isOver }] = await visitCommand(target, resumes);
      if (isOver) return Results.pageOf(await result, from);
      // The agent fails to answer only if the command or its sandbox has ended.
      const reading = use(found, ({ line }) =>
        line.useUnlessSuspended((agent) => agent.read(header.number, from, waitMs)),
      );
      const page = await reading.catch(ignore);
      if (page === undefined) return Results.pageOf(await result, from);
      if (page !== null) return { ...page, end: page.end && (await result).end };
      // The stream needs its heartbeats throughout a pause.
      await within(waitMs, found.live!.pauses.untilChange());
      return Results.emptyPage(from);
    },
    writeStdin: ({ offset, bytes, closes, ...target }) =>
      steer(
        target,
        (trajectory) => trajectory.stepOfStdin(target.command, offset, bytes, closes),
        (agent, number) => agent.write(number, offset, bytes, closes),
      ),
    resize: ({ size, ...target }) =>
      steer(
        target,
        () => ({ body: { type: "resize", command: target.command, size } }),
        (agent, number) => agent.resize(number, size.cols, size.rows),
      ),
    async kill({ signal, ...target }) {
      const { live } = await find(node, target);
      if (live?.inside?.commands.signalIfQueued(target.command, signal)) return;
      const [found, { header, result }] = await visitCommand(target);
      if (found.record.end !== null) return live?.gone;
      await live!.pauses.untilAwake();
      await live!.trajectory.append({ body: { type: "kill", command: target.command, signal } });
      await use(found, ({ line }) =>
        line.use((agent) => agent.signal(header.number, constants.signals[signal])),
      );
      // So that a look at the command right afterwards finds it ended.
      if (signal === "SIGKILL") await within(resultWaitMs, result);
    },

    openTransfer: ({ what, user, key, ...target }) =>
      inside(target, ({ transfers }) => transfers.start(what, user, key)),
    readTransfer: async ({ transfer, offset, ...target }) =>
      use(await find(node, target), ({ transfers }) => transfers.read(transfer, offset)),
    writeTransfer: async ({ transfer, offset, bytes, closes, ...target }) =>
      use(await find(node, target), ({ transfers }) =>
        transfers.write(transfer, offset, bytes, closes),
      ),
    closeTransfer: async ({ transfer, ...target }) =>
      use(await find(node, target), ({ transfers }) => transfers.close(transfer)),
  };
}
