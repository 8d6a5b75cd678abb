/** Each cluster counts its own sandboxes, so a client of several writes `ID@CLUSTER`. */

const bareId = /^sb-\d+-\d+-\d+$/;
const fieldsWithIds = new Set([
  "sandbox",
  "worker",
  "sandboxes",
  "removed",
  "unchanged",
  "rollouts",
]);

export function clusterOf(id: string): string | undefined {
  return /@([^@]*)$/.exec(id)?.[1];
}

/** Changes an answer in place. It looks only where the API puts ids, and never into users' text. */
export function qualifyIds<T>(answer: T, cluster: string): T {
  if (typeof answer === "string")
    return (bareId.test(answer) ? `${answer}@${cluster}` : answer) as T;
  if (Array.isArray(answer)) return answer.map((it: unknown) => qualifyIds(it, cluster)) as T;
  if (typeof answer !== "object" || answer === null) return answer;
  const fields = answer as Record<string, unknown>;
  for (const name of Object.keys(fields)) {
    // A command's id is its key.
    const isId = name === "id" && "node" in fields;
    if (isId || fieldsWithIds.has(name)) fields[name] = qualifyIds(fields[name], cluster);
  }
  return answer;
}

export function withBareId(path: string): string {
  return path.replace(/^(\/\w+\/[a-z]+-[\w-]+)%40[\w.-]+/, (whole, bare: string) =>
    /^\/(images|jobs)\//.test(whole) ? whole : bare,
  );
}
