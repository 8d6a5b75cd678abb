/** Says why the placer rejected a create, in terms of the request. */
import { abilitiesFor } from "../../core/fit.ts";
import type { NodeSpec } from "../../core/model.ts";
import type { RejectReason, Report } from "../../core/protocol.ts";
import { driverLabel, nodeLabel } from "../link/messages.ts";
import { fieldProblem, problem, ProblemError } from "../problem.ts";
import { createIdOf } from "./explain/wait-record.ts";
import type { Order } from "./placing.ts";

function whyUnplaceable({ spec, setup, count }: Order, reports: readonly Report[]): ProblemError {
  const { driver } = setup;
  const node = spec.nodeLabels?.[nodeLabel];
  if (node !== undefined && reports.some((it) => `${it.node}` !== node)) {
    const cause = `names a sandbox on node ${node}, so this one must run there too, and cannot`;
    return fieldProblem("network.allow", cause, "unsupported");
  }
  const able = reports.filter(
    ({ spec: it }) =>
      abilitiesFor(it, spec) && (driver === null || driverLabel(driver) in it.labels),
  );
  if (able.length === 0) {
    const name = driver === null ? spec.backend : `${spec.backend} on ${driver}`;
    return fieldProblem(
      "backend",
      `no node runs ${name}; dsec doctor says what a machine can run`,
      "unsupported",
    );
  }
  const sizes = [
    ["cpu", spec.cpuMilli / 1000, (it: NodeSpec) => it.cpuMilli / 1000],
    [
      "memoryMiB",
      spec.memoryMiB,
      (it: NodeSpec) => it.memoryMiB - abilitiesFor(it, spec)!.overheadMiB,
    ],
    ["diskMiB", spec.diskMiB, (it: NodeSpec) => it.diskMiB],
  ] as const;
  for (const [field, asked, sizeOf] of sizes) {
    const most = Math.max(...able.map((it) => sizeOf(it.spec)));
    if (asked > most)
      return fieldProblem(field, `${asked} is more than any node has (${most})`, "unsupported");
  }
  const freeMiB = Math.max(0, ...able.map((it) => it.diskFreeMiB ?? Infinity));
  if (spec.diskMiB > freeMiB) {
    const mayBeFreed = able.some((it) => spec.diskMiB <= freeMiB + it.diskRequestedMiB);
    const cause = `${spec.diskMiB} is more than any node has free (${freeMiB})`;
    return fieldProblem("diskMiB", cause, mayBeFreed ? "busy" : "unsupported");
  }
  return count > 1
    ? fieldProblem(
        "count",
        `${count} of these do not fit at once, even on empty nodes`,
        "unsupported",
      )
    : problem(
        "unsupported",
        "no node could hold this sandbox and its image, even if it were empty",
      );
}

function problemOf(reason: RejectReason, order: Order, reports: readonly Report[]): ProblemError {
  switch (reason) {
    case "unplaceable":
      return whyUnplaceable(order, reports);
    case "queue-timeout":
      return problem(
        "busy",
        `no node had room within ${order.queueMs === undefined ? "policy.queueTimeout" : "queueMs"}`,
      );
    case "queue-full":
      return problem("busy", "it had to wait, and the queue is at policy.queueLimit");
    case "quota":
      return problem("busy", `the project ${order.spec.project} has no quota left for this`);
    case "unconfirmed":
      return problem("unavailable", "the start could not be confirmed");
  }
}

export function rejectionProblem(
  reason: RejectReason,
  order: Order,
  reports: readonly Report[],
): ProblemError {
  const { message, ...rest } = problemOf(reason, order, reports).problem;
  const createId = createIdOf(order.key);
  return new ProblemError({ ...rest, message: `${message} (dsec explain ${createId})`, createId });
}
