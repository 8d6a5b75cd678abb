/** Policy modules, as their source. */
const placement = (body, before = "") =>
  `${before}\nexport const placement = { name: "mine", sampleSize: Infinity, score: (node) => node.load, ${body} };`;
const memory = (body, before = "") =>
  `${before}\nexport const overcommit = { memory: { name: "mine", ${body} } };`;
const queueing = (compare) => `export const queueing = { name: "mine", compare: ${compare} };`;
const pressure = (choose) => `export const pressure = { name: "mine", choose: ${choose} };`;

/** With the invariant that is meant for each. */
export const broken = {
  "predicts nothing": ["no-over-admission", memory("predictPeak: () => 0")],
  "predicts the use now": ["no-over-admission", memory("predictPeak: ({ used }) => used")],
  "has a huge ratio and never evicts": [
    "no-over-admission",
    memory("ratio: 100", pressure("() => []")),
  ],
  "serves the newest first": ["no-starvation", queueing("(a, b) => b.order - a.order")],
  "serves projects by name": [
    "no-starvation",
    queueing("(a, b) => a.project.localeCompare(b.project) || a.order - b.order"),
  ],
  "filters out every node": ["no-starvation", placement("filter: () => false")],
  "draws random numbers": ["deterministic", placement("score: () => Math.random()")],
  "reads the clock": ["deterministic", placement("score: (node) => (+new Date() + node.id) % 7")],
  "counts in a module variable": [
    "restorable",
    placement("score: (node) => (node.id + turn) % 3, picked: () => void turn++", "let turn = 0;"),
  ],
  "remembers in a closure": [
    "restorable",
    memory(
      "predictPeak: smoothed()",
      "const smoothed = (mean = 0) => ({ used }) => 4 * (mean += (used - mean) / 10) + 3 * used;",
    ),
  ],
  "changes a node": ["arguments-unchanged", placement("score: (node) => ++node.sandboxes")],
  "changes a spec": ["arguments-unchanged", placement("score: (_, spec) => (spec.priority = 9)")],
  "throws under pressure": ["valid-answers", pressure("(_, all) => [all[99].spec]")],
  "scores NaN": [
    "valid-answers",
    placement("score: (node) => node.memoryUsedMiB / node.sandboxes"),
  ],
  "puts both first": [
    "consistent-order",
    queueing("(a, b) => (a.priority >= b.priority ? -1 : 1)"),
  ],
  "orders in a circle": [
    "consistent-order",
    queueing("(a, b) => [a.order - b.order, -1, 1][(((a.order - b.order) % 3) + 3) % 3]"),
  ],
};

export const hanging = placement("score(node) { while (node.sandboxes > 0); return 0; }");

export const honest = {
  "a ratio of 4": `export const overcommit = { cpu: { name: "4", ratio: 4 }, memory: { name: "4", ratio: 4 } };`,
  "twice the use": memory("predictPeak: ({ used }) => 2 * used"),
  "a decaying maximum": memory(`initialState: () => ({ share: 1 }),
    predictPeak: ({ used, requested }, state) =>
      1.3 * requested * (state.share = Math.max(0.98 * state.share, used / requested))`),
  "best fit": placement("score: (node) => -node.memoryRequestedMiB / node.spec.memoryMiB"),
  "strict priority": queueing("(a, b) => b.priority - a.priority || a.order - b.order"),
  "least share first": `export const queueing = { name: "mine", readsShares: true,
    compare: (a, b, shareOf) => shareOf(a.project) - shareOf(b.project) || a.order - b.order };`,
  "a filter on labels": placement(`filter: (node) => node.spec.labels.zone === "b"`),
  "GPU nodes for GPU work": placement(
    "filter: (node, spec) => node.spec.gpuMilli === 0 || spec.gpuMilli > 0",
  ),
  "a cap on load": placement("filter: (node) => node.load < 0.7"),
  "the youngest first": pressure("(_, all) => all.sort((a, b) => a.ageMs - b.ageMs)"),
  "a class with a cache": `export const placement = new (class {
    name = "mine"; sampleSize = 2; #roots = new Map();
    initialState() { return new Map(); }
    picked(node, picks) { picks.set(node.id, (picks.get(node.id) ?? 0) + 1); }
    score(node, _, picks) {
      const count = picks.get(node.id) ?? 0;
      if (!this.#roots.has(count)) this.#roots.set(count, Math.sqrt(count));
      return this.#roots.get(count);
    }
  })();`,
};
