/** Says what holds up the placer's requests. Nothing here changes its state or draws a number. */
import type { Amount } from "../model.ts";
import { exceedsQuota } from "../placer/leases.ts";
import { laneNameOf } from "../placer/queue.ts";
import { shareReader } from "../placer/shares.ts";
import type { Lane, Placer, Request } from "../placer/state.ts";
import { checkpointName, isOwnName } from "../policies/guard.ts";
import type { Waiting } from "../policies/types.ts";
import type { RejectReason } from "../protocol.ts";
import { addSpec, emptyTally } from "../quota/amount.ts";
import type { LedgerState } from "../quota/ledger.ts";
import { itemAt } from "../support/fifo.ts";
import { takeCensus } from "./census.ts";
import { shortfallReader } from "./quotas.ts";
import type { Holdup, Rival } from "./reasons.ts";

const rivalsNamed = 3;

export interface LineLook {
  /** Stays the same for as long as the line lasts. */
  readonly line: string;
  readonly holdup: Holdup;
  /** The requests that `isKnown` did not know, each with the number before it in this line. */
  readonly newcomers: readonly { readonly request: number; readonly ahead: number }[];
}

function amountOf({ members }: Request): Amount {
  const total = emptyTally();
  for (const { spec } of members) addSpec(total, spec, 1);
  return total;
}

function blank({ state, settings }: Placer, cause: Holdup["cause"], first: Request): Holdup {
  return {
    ...{ cause, first: amountOf(first), nodes: null, quotas: [], rivals: [], rivalCreates: 0 },
    ...{ queued: state.waitingSandboxes, queueLimit: settings.queueLimit },
    queueTimeoutMs: settings.queueTimeout,
  };
}

function forRoom(placer: Placer, first: Request, when: "now" | "ever" = "now"): Holdup {
  const nodes = takeCensus(placer, first.members[0]!.spec, when);
  return { ...blank(placer, "room", first), nodes };
}

/** Asks the policy again with one difference after another taken away. */
function whyBefore(placer: Placer, rival: Waiting, own: Waiting): Rival["by"] {
  const { queueing } = placer.policies;
  if (isOwnName(checkpointName(queueing))) return "policy";
  const asIfLater = { ...rival, order: own.order + 1 };
  if (queueing.compare(asIfLater, own, () => 0) < 0) return "priority";
  return queueing.compare(asIfLater, own, shareReader(placer)) < 0 ? "share" : "arrival";
}

/** `front` is what holds up the first of `ahead`, which has all lines before `own` or the foremost. */
function behind(
  placer: Placer,
  own: Waiting,
  front: Holdup,
  ahead: readonly Lane[],
  rivalCreates: number,
): Holdup {
  const rivals = ahead.slice(0, rivalsNamed).map((rival) => ({
    ...{ project: rival.project, priority: rival.priority, creates: rival.requests.size },
    by: whyBefore(placer, rival, own),
  }));
  return { ...front, cause: "turn", rivals, rivalCreates };
}

function forQuota(placer: Placer, first: Request, quotas: Holdup["quotas"]): Holdup {
  return { ...blank(placer, quotas.length > 0 ? "quota" : "lease", first), quotas };
}

/** One that waits for quota holds up nobody else. */
function inTurn(placer: Placer, lanes: readonly Lane[]): Lane[] {
  const shareOf = shareReader(placer);
  const competing = lanes.filter((it) => !it.waitsForQuota);
  return competing.sort((a, b) => placer.policies.queueing.compare(a, b, shareOf));
}

/** Requests join at the back, or near the front on a retry. */
function newcomersIn(
  { requests }: Lane,
  isKnown: (request: number) => boolean,
): LineLook["newcomers"] {
  const found: { request: number; ahead: number }[] = [];
  const isNew = (ahead: number): boolean => {
    const { id: request } = itemAt(requests, ahead);
    return !isKnown(request) && found.push({ request, ahead }) > 0;
  };
  let back = requests.size - 1;
  while (back >= 0 && isNew(back)) back--;
  for (let front = 0; front < back && isNew(front);) front++;
  return found;
}

/** It takes a census for each class of nodes, and not for each request. */
export function lookAtQueue(
  placer: Placer,
  ledger: LedgerState,
  isKnown: (request: number) => boolean,
): LineLook[] {
  const lanes = [...placer.state.lanes.values()];
  const shortfallsOf = shortfallReader(placer, ledger);
  const holdups = new Map<Lane, Holdup>();
  const classes = new Map<string, { front: Holdup; ahead: Lane[]; creates: number }>();
  for (const lane of inTurn(placer, lanes)) {
    const seen = classes.get(lane.nodeClass);
    const front = seen?.front ?? forRoom(placer, itemAt(lane.requests, 0));
    holdups.set(lane, seen ? behind(placer, lane, front, seen.ahead, seen.creates) : front);
    const ahead = [...(seen?.ahead ?? []), lane].slice(0, rivalsNamed);
    const creates = (seen?.creates ?? 0) + lane.requests.size;
    classes.set(lane.nodeClass, { front, ahead, creates });
  }
  return lanes.map((lane) => {
    const first = itemAt(lane.requests, 0);
    const holdup =
      holdups.get(lane) ?? forQuota(placer, first, shortfallsOf(lane.project, amountOf(first)));
    return { line: lane.key, holdup, newcomers: newcomersIn(lane, isKnown) };
  });
}

/** For a request that is being rejected, and so has left its lane if it was in one. */
export function whyRejected(
  placer: Placer,
  ledger: LedgerState,
  request: Request,
  reason: RejectReason,
): Holdup {
  if (reason === "unconfirmed") return blank(placer, "answer", request);
  if (reason === "unplaceable") return forRoom(placer, request, "ever");
  const name = laneNameOf(placer, request.members[0]!.spec);
  const lane = placer.state.lanes.get(name.key);
  // One that is shed or cancelled may have had others before it.
  const first = lane && lane.order < request.order ? itemAt(lane.requests, 0) : request;
  const lacksQuota = reason === "quota" || lane?.waitsForQuota === true;
  if (lacksQuota || lane === undefined) {
    const judged = exceedsQuota(placer, request) ? request : first;
    const quotas = shortfallReader(placer, ledger)(name.project, amountOf(judged));
    if (lacksQuota || quotas.length > 0) return forQuota(placer, judged, quotas);
  }
  const own = { ...name, order: first.order };
  const shareOf = shareReader(placer);
  const isAhead = (it: Lane): boolean =>
    it !== lane &&
    it.nodeClass === name.nodeClass &&
    placer.policies.queueing.compare(it, own, shareOf) < 0;
  const ahead = inTurn(placer, [...placer.state.lanes.values()].filter(isAhead));
  if (ahead.length === 0) return forRoom(placer, first);
  const creates = ahead.reduce((sum, it) => sum + it.requests.size, 0);
  return behind(placer, own, forRoom(placer, itemAt(ahead[0]!.requests, 0)), ahead, creates);
}
