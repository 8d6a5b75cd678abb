/** Holds a soak's history against what the cluster promises. It knows nothing of the cluster's code. */

const lossReportedWithinMs = 30_000;
// A node acts on a full disk by its samples, and a loss is stored a beat after it is decided.
const lagMs = 8000;

const nodeOf = (id) => Number(id.split("-")[1]);

function groupBy(entries, keyOf) {
  const groups = new Map();
  for (const entry of entries)
    groups.set(keyOf(entry), [...(groups.get(keyOf(entry)) ?? []), entry]);
  return [...groups.values()];
}

/** A command that a stopping edge could not start is in the log as refused, and again when it is repeated. */
function commandsRunIn({ commands = [], refused = [] } = {}) {
  const ran = [...commands];
  for (const id of refused) if (ran.includes(id)) ran.splice(ran.indexOf(id), 1);
  return ran;
}

function* nothingRunsTwice({ step, create, call, final }) {
  for (const { id, step: number, stdout } of step.filter((it) => it.exitCode === 0)) {
    const once = Array.from({ length: number }, (_, at) => `${at + 1}\n`).join("");
    if (stdout !== once) yield `${id} has run the steps ${JSON.stringify(stdout)}`;
  }
  const answered = [...create, ...call].filter((it) => it.ids ?? it.exitCode === 0);
  for (const tries of groupBy(answered, (it) => it.key)) {
    const answers = new Set(tries.map((it) => String(it.ids ?? it.stdout)));
    if (answers.size > 1)
      yield `the key ${tries[0].key} got the answers ${[...answers].join(" and ")}`;
  }
  for (const end of final) {
    const ran = commandsRunIn(end);
    if (new Set(ran).size < ran.length) yield `the log of ${end.id} has a command twice`;
  }
}

function* nothingVanishes({ create, call, step, final, away }) {
  const ends = new Map(final.map((it) => [it.id, it]));
  for (const id of new Set([...create, ...call].flatMap((it) => it.ids ?? it.id ?? []))) {
    const end = ends.get(id);
    if (!end?.outcome) yield `${id} was acknowledged, and has no outcome`;
    else if (end.lastEntry !== "ended") yield `the log of ${id} has no end: ${end.error?.message}`;
  }
  for (const { id, step: number } of step.filter((it) => it.exitCode === 0)) {
    const end = ends.get(id);
    // What its edge had not shipped may be missing, but then it must not pass for whole.
    const mayBeCut = end?.isCut && away.some(({ node }) => node === nodeOf(id));
    if (!mayBeCut && !commandsRunIn(end).includes(`step-${number}`))
      yield `the log of ${id} lacks step ${number}`;
  }
}

function* everyEndHasItsCause({ final, away, full, remove, step, create, call }, { lostAfterMs }) {
  const isNear = (fault, atMs) => fault.fromMs <= atMs && atMs <= fault.atMs + lagMs;
  const during = (faults, id, atMs) =>
    faults.filter((it) => it.node === nodeOf(id) && isNear(it, atMs));
  for (const { id, outcome, reason, endedAtMs } of final) {
    const isCaused = {
      stopped: () => !remove.some((it) => it.id === id && it.fromMs > endedAtMs + 1000),
      // It was last heard before it went away, by up to a pulse and a beat.
      lost: () =>
        during(away, id, endedAtMs).some((it) => endedAtMs - it.fromMs > lostAfterMs - 2500),
      evicted: () => during(full, id, endedAtMs).length > 0,
      // A start that a crash or a full disk cut short.
      failed: () => during([...full, ...away], id, endedAtMs).length > 0,
    }[outcome];
    if (!isCaused?.()) yield `${id} ended as ${outcome} for no fault: ${reason}`;
  }
  const overlaps = (it) =>
    [...full, ...away].some((fault) => fault.fromMs <= it.atMs && it.fromMs <= fault.atMs + lagMs);
  // A worker may come to a sandbox long after its end, whose cause was checked above.
  const hadEnded = ({ id, atMs }, outcome) =>
    final.some((it) => it.id === id && it.outcome === outcome && it.endedAtMs <= atMs);
  for (const it of [...step, ...create, ...call, ...remove]) {
    const outcome = it.error?.outcome ?? it.outcome;
    const isFine = it.error === undefined && (it.exitCode === 0 || !("exitCode" in it));
    const isFault = ["lost", "evicted", "failed"].includes(outcome);
    if (isFine || (isFault && (overlaps(it) || hadEnded(it, outcome)))) continue;
    yield `a ${it.type} failed, and not as a platform fault that is due: ${JSON.stringify(it)}`;
  }
  for (const { id } of step.filter((it) => (it.error?.outcome ?? it.outcome) === "lost")) {
    if (final.find((it) => it.id === id)?.outcome !== "lost") yield `${id} was lost, and came back`;
  }
}

function* quotaHolds({ final, create, remove, refill }, { quota }) {
  const changes = final
    .filter(({ project }) => project === "soak")
    .flatMap(({ id, endedAtMs }) => {
      const made = create.find((it) => it.ids?.includes(id));
      const endMs = Math.min(
        endedAtMs,
        ...remove.filter((it) => it.id === id).map((it) => it.fromMs),
      );
      return made && made.atMs < endMs
        ? [
            [made.atMs, 1],
            [endMs, -1],
          ]
        : [];
    })
    .sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let live = 0;
  for (const [atMs, change] of changes) {
    if ((live += change) > quota) yield `${live} sandboxes lived at ${atMs}, over the quota`;
  }
  if (refill[0]?.count !== quota) yield `the quota did not come back: ${JSON.stringify(refill)}`;
}

function* faultsAreBorne({ witness, loss, fenced, fault, full, leftovers }) {
  for (const { id, hasWorked } of witness)
    if (!hasWorked) yield `${id} was within reach, and of no use`;
  for (const { id, fromMs, atMs, isReported } of loss) {
    if (!isReported || atMs - fromMs > lossReportedWithinMs)
      yield `${id} was not reported lost in time`;
  }
  for (const { node, left } of [...fenced, ...leftovers]) {
    if (left.length > 0) yield `node ${node} still holds ${left.join()}`;
  }
  for (const { node, isRunning } of full)
    if (!isRunning) yield `node ${node} died of its full disk`;
  for (const { kind, error } of fault) if (error) yield `${kind}: ${error.message}`;
}

/** Gives the violations, in words. */
export function checkHistory(entries, settings) {
  const byType = new Proxy({}, { get: (_, type) => entries.filter((it) => it.type === type) });
  const checks = [
    nothingRunsTwice,
    nothingVanishes,
    everyEndHasItsCause,
    quotaHolds,
    faultsAreBorne,
  ];
  return checks.flatMap((check) => [...check(byType, settings)]);
}
