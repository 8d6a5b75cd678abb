/**
 * Wraps users' policies so that one that throws or talks nonsense costs a decision, not a node.
 * Each fallback depends only on the machine's state and the event, so a replay takes it too.
 * Policies get copies of the core's changing records. Built-in ones are never wrapped.
 */
import {
  asNumber,
  faulted,
  type Kept,
  Nonsense,
  type OnFault,
  refuseAnswer,
  refusePromise,
  shown,
  Watch,
} from "./faults.ts";
import { queuePolicy } from "./queueing.ts";
import type {
  LearnedOvercommit,
  NodeView,
  OvercommitPolicy,
  PlacementPolicy,
  PressurePolicy,
  QueuePolicy,
  SandboxView,
  Waiting,
} from "./types.ts";

/** A user may reuse a name, so this also holds all else that shapes a machine's state. */
type Signed<Policy> = Policy & { readonly signature: string };

export function checkpointName(policy: { readonly name: string }): string {
  return (policy as Partial<Signed<object>>).signature ?? policy.name;
}

/** Whether a user's policy is among these, as `checkpointName` gives them. */
export function isOwnName(names: string): boolean {
  return /(^|, )own /.test(names);
}

/** Specs never change, so one freeze serves where a copy would be needed for each call. */
function frozen<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  for (const part of Object.values(value)) frozen(part);
  return Object.freeze(value);
}

function copyOfView(node: NodeView): NodeView {
  return {
    id: node.id,
    spec: frozen(node.spec),
    sandboxes: node.sandboxes,
    cpuRequestedMilli: node.cpuRequestedMilli,
    memoryRequestedMiB: node.memoryRequestedMiB,
    cpuUsedMilli: node.cpuUsedMilli,
    memoryUsedMiB: node.memoryUsedMiB,
    load: node.load,
    cachedLayers: node.cachedLayers,
  };
}

function asBoolean(answer: unknown): boolean {
  return typeof answer === "boolean" ? answer : refuseAnswer(answer, "true or false");
}

/** Its score is NaN after a fault, on which the placer makes the whole pick by load. */
export function guardPlacement(
  own: PlacementPolicy,
  onFault?: OnFault,
): Signed<PlacementPolicy<Kept>> {
  const watch = new Watch("placement", own.name, "the least loaded of 3 nodes is picked", onFault);
  const filter: PlacementPolicy["filter"] = (node, spec) => {
    const ask = (): boolean => asBoolean(own.filter!(copyOfView(node), frozen(spec)));
    return watch.call("filter", ask, "the node is not filtered out") !== false;
  };
  return {
    name: own.name,
    signature: `own ${own.name}`,
    sampleSize: own.sampleSize,
    readsLayers: own.readsLayers === true,
    initialState: () => watch.start(own),
    ...(own.filter && { filter }),
    score(node, spec, kept) {
      const ask = (): number => asNumber(own.score(copyOfView(node), frozen(spec), kept.value));
      const score = watch.callWith(kept, "score", ask);
      return score === faulted ? NaN : score;
    },
    // Every round of scores ends here, so this is where the state is checked.
    picked(node, kept) {
      if (kept.cause !== null) return;
      if (own.picked) {
        const tell = (): void => refusePromise(own.picked!(copyOfView(node), kept.value));
        watch.call("picked", tell, "the pick stands");
      }
      watch.keepsPlain(kept, own.picked ? "score or picked" : "score", own);
    },
  };
}

export function guardOvercommit(
  resource: "cpu" | "memory",
  own: OvercommitPolicy,
  onFault?: OnFault,
): Signed<OvercommitPolicy> {
  const { name } = own;
  if ("ratio" in own) return { name, signature: `own ${name} ${own.ratio}x`, ratio: own.ratio };
  const watch = new Watch(`overcommit.${resource}`, name, "requests count in full", onFault);
  const { percentile } = own;
  const guarded: Signed<LearnedOvercommit<Kept>> = {
    name,
    signature: `own ${name} at percentile ${percentile ?? "none"}`,
    ...(percentile !== undefined && { percentile }),
    initialState: () => watch.start(own),
    predictPeak(observed, kept) {
      const { requested } = observed;
      const ask = (): number => asNumber(own.predictPeak(observed, kept.value));
      const peak = watch.callWith(kept, "predictPeak", ask);
      return watch.keepsPlain(kept, "predictPeak", own) && peak !== faulted ? peak : requested;
    },
  };
  return guarded;
}

function serialOf(candidate: unknown): unknown {
  return (candidate as { readonly serial?: unknown } | null | undefined)?.serial;
}

function asCandidates<View extends SandboxView>(answer: unknown, candidates: View[]): View[] {
  if (!Array.isArray(answer)) refuseAnswer(answer, "an array");
  const bySerial = new Map(candidates.map((it) => [serialOf(it), it]));
  return Array.from(answer, (chosen: unknown) => {
    const candidate = bySerial.get(serialOf(chosen));
    if (candidate !== undefined) return candidate;
    throw new Nonsense(`${shown(chosen)} in its array that is none of the candidates`);
  });
}

export function guardPressure(
  own: PressurePolicy,
  fallback: PressurePolicy,
  onFault?: OnFault,
): Signed<PressurePolicy> {
  const watch = new Watch("pressure", own.name, `"${fallback.name}" chooses`, onFault);
  return {
    name: own.name,
    signature: `own ${own.name}`,
    choose(step, candidates) {
      const copies = candidates.map((it) => ({ ...it, spec: frozen(it.spec) }));
      const chosen = watch.call("choose", () => asCandidates(own.choose(step, copies), candidates));
      return chosen === faulted ? fallback.choose(step, candidates) : chosen;
    },
  };
}

function copyOfWaiting({ project, priority, order }: Waiting): Waiting {
  return { project, priority, order };
}

export function guardQueueing(own: QueuePolicy, onFault?: OnFault): Signed<QueuePolicy> {
  const watch = new Watch("queueing", own.name, "priority and arrival decide", onFault);
  const fallback = queuePolicy({ name: "priority" });
  return {
    name: own.name,
    signature: `own ${own.name}`,
    readsShares: own.readsShares === true,
    compare(a, b, shareOf) {
      const ask = (): number => asNumber(own.compare(copyOfWaiting(a), copyOfWaiting(b), shareOf));
      const order = watch.call("compare", ask);
      return order === faulted ? fallback.compare(a, b, shareOf) : order;
    },
  };
}
