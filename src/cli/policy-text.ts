/** What the policy commands say. */
import type * as Api from "../sdk/api/policy.ts";

type Member = Api.PolicyStatus["gateways"][number] & { readonly node?: number };

export function membersOf({ gateways, edges }: Api.PolicyStatus): Member[] {
  return [...gateways, ...edges];
}

function labelOf({ node, name }: Member): string {
  return node === undefined ? `gateway ${name}` : `edge ${name} (node ${node})`;
}

export function formatTrial({ version, nodes }: Api.Trial): string {
  return `version ${version} is on trial on node${nodes.length > 1 ? "s" : ""} ${nodes.join(", ")}`;
}

export function standingOf({
  version,
  trial,
}: Pick<Api.PolicyStatus, "version" | "trial">): string {
  return `Version ${version} is in force${trial === null ? "" : `, and ${formatTrial(trial)}`}.`;
}

function troubleOf({ wanted, following }: Member): string | null {
  if (following === null) return "out of reach; it takes the policy when it is back";
  if (following.tried !== wanted) return `has not taken version ${wanted} yet`;
  if (following.failure !== null) return `cannot take version ${wanted}: ${following.failure}`;
  return following.fault;
}

export function troubleLines(members: readonly Member[]): string[] {
  return members.flatMap((it) => {
    const trouble = troubleOf(it);
    return trouble === null ? [] : [`${labelOf(it)}: ${trouble}`];
  });
}

export function statusRows(status: Api.PolicyStatus): string[][] {
  const rows = membersOf(status).map((it) => [
    ...[labelOf(it), String(it.following?.version ?? "-"), String(it.wanted)],
    troubleOf(it) ?? "",
  ]);
  return [["MEMBER", "RUNS", "WANTED", "TROUBLE"], ...rows];
}

function listed(title: string, differences: readonly Api.Difference[]): string[] {
  const lines = differences.map(
    ({ setting, from, to }) => `  ${setting}: ${from ?? "unset"} -> ${to ?? "unset"}`,
  );
  return lines.length === 0 ? [] : [title, ...lines];
}

function trialLines(differences: readonly Api.Difference[]): string[] {
  const on = (where: Api.Difference["actsOn"]): Api.Difference[] =>
    differences.filter(({ actsOn }) => actsOn === where);
  const hasModule = differences.some(({ setting }) => setting === "module");
  return [
    ...listed("In effect on those edges now:", on("edges")),
    ...listed("In effect on those edges now, and in the gateways after promotion:", on("both")),
    ...(hasModule
      ? ["  (A module's overcommit and pressure act now; its placement and queueing wait.)"]
      : []),
    ...listed(
      "Waiting for promotion, as each gateway places for the whole cluster:",
      on("gateways"),
    ),
    ...(on("gateways").length === differences.length
      ? ["Nothing in it acts on an edge, so this trial shows nothing."]
      : []),
    "Next: dsec policy promote, or dsec policy rollback.",
  ];
}

export function changeLines(changed: Api.PolicyChanged, status: Api.PolicyStatus): string[] {
  const { before, after, differences } = changed;
  const old = before.trial?.version;
  const isEnded = old !== undefined && old !== after.version && old !== after.trial?.version;
  const members = membersOf(status);
  const following = members.filter((it) => it.following?.version === it.wanted).length;
  return [
    (before.revision === after.revision ? "Nothing has changed. " : "") + standingOf(after),
    ...(isEnded ? [`The trial of version ${old} is over.`] : []),
    ...(after.trial
      ? trialLines(differences)
      : listed(`From version ${before.version}:`, differences)),
    `${following} of ${members.length} gateways and edges run the version that they should.`,
    ...troubleLines(members),
  ];
}
