/** Stands between the core's guard and a user's policies, and sees every call. */
import type { NodeSpec } from "../../core/model.ts";
import type { NodeView, OwnPolicies, QueuePolicy, Waiting } from "../../core/policies/types.ts";
import { differenceOf } from "./difference.ts";
import type { Judge } from "./invariants/index.ts";

type Method = (...args: unknown[]) => unknown;
type ShareOf = Parameters<QueuePolicy["compare"]>[2];

/** Each method's arguments that it must leave alone. */
const readOnlyArguments: Readonly<Record<string, readonly string[]>> = {
  initialState: [],
  filter: ["node", "spec"],
  score: ["node", "spec"],
  picked: ["node"],
  predictPeak: ["observed"],
  choose: ["step", "candidates"],
  compare: ["a", "b"],
};

const waitingKept = 4;
const writeToFrozen = /read only property|not extensible|Cannot delete property/;

/** What is frozen needs no copy: a write to it throws. */
function copyOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  if (value instanceof Set) return new Set(value);
  if (Array.isArray(value)) return value.map(copyOf);
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) if (typeof copy[key] === "object") copy[key] = copyOf(copy[key]);
  return copy;
}

function describe({ project, priority, order }: Waiting): string {
  return `(${project}, priority ${priority}, order ${order})`;
}

export class Spy {
  /** By names such as `placement.score`, with a zero for each that was never called. */
  readonly calls: Record<string, number> = {};
  /** Of the answers of `compare`, which is asked both ways round. */
  readonly signs = new Set<number>();
  /** The method that is running now. */
  current: string | null = null;
  /** Calls of `filter` that said no after a look at the node's labels. */
  onRefusalByLabel: () => void = () => undefined;
  private readonly judge: Judge;
  private readonly watchedSpecs = new WeakMap<NodeSpec, NodeSpec>();
  private hasReadLabels = false;
  private recent: Waiting[] = [];

  constructor(judge: Judge) {
    this.judge = judge;
  }

  around({ placement, overcommit, pressure, queueing }: OwnPolicies): OwnPolicies {
    const { cpu, memory } = overcommit ?? {};
    return {
      ...(placement && { placement: this.wrap("placement", placement) }),
      overcommit: {
        ...(cpu && { cpu: this.wrap("overcommit.cpu", cpu) }),
        ...(memory && { memory: this.wrap("overcommit.memory", memory) }),
      },
      ...(pressure && { pressure: this.wrap("pressure", pressure) }),
      ...(queueing && { queueing: this.wrap("queueing", queueing) }),
    };
  }

  /** A proxy, since a policy may be an instance of a class. */
  private wrap<Policy extends object>(kind: string, policy: Policy): Policy {
    const methods: Record<string | symbol, Method> = Object.create(null) as never;
    for (const [key, names] of Object.entries(readOnlyArguments)) {
      const method: unknown = Reflect.get(policy, key);
      if (typeof method !== "function") continue;
      const name = `${kind}.${key}`;
      let call = this.watched(name, names, (method as Method).bind(policy));
      if (key === "filter") call = this.watchedFilter(call);
      if (key === "compare" && this.judge.checks("consistent-order")) call = this.probed(call);
      this.calls[name] = 0;
      methods[key] = (...args) => (this.calls[name]!++, call(...args));
    }
    return new Proxy({} as Policy, {
      has: (_, key) => key in policy,
      get: (_, key) => methods[key] ?? Reflect.get(policy, key),
    });
  }

  private watched(name: string, names: readonly string[], method: Method): Method {
    return (...args) => {
      // The order of candidates is the policy's to change.
      const given = names.map((_, at) => (Array.isArray(args[at]) ? args[at].slice() : args[at]));
      const before = given.map(copyOf);
      this.current = name;
      let answer;
      try {
        answer = method(...args);
      } catch (error) {
        if (error instanceof TypeError && writeToFrozen.test(error.message)) {
          this.judge.fail("arguments-unchanged", `${name} wrote to a spec: ${error.message}`);
        }
        throw error;
      } finally {
        this.current = null;
      }
      for (const [at, argument] of names.entries()) {
        const change = differenceOf(before[at], given[at]);
        if (change === undefined) continue;
        const { path, left, right } = change;
        const message = `${name} changed ${argument}${path} from ${left} to ${right}`;
        this.judge.fail("arguments-unchanged", message);
      }
      return answer;
    };
  }

  private watchedFilter(filter: Method): Method {
    return (view, spec) => {
      const node = view as NodeView;
      this.hasReadLabels = false;
      const answer = filter({ ...node, spec: this.watchedSpec(node.spec) }, spec);
      if (answer === false && this.hasReadLabels) this.onRefusalByLabel();
      return answer;
    };
  }

  private watchedSpec(spec: NodeSpec): NodeSpec {
    let watched = this.watchedSpecs.get(spec);
    if (watched === undefined) {
      const get = (): NodeSpec["labels"] => ((this.hasReadLabels = true), spec.labels);
      watched = Object.freeze(Object.defineProperty({ ...spec }, "labels", { get }));
      this.watchedSpecs.set(spec, watched);
    }
    return watched;
  }

  /** The core asks only whether an answer is negative, so ties may fall as they like. */
  private probed(compare: Method): Method {
    return (...args) => {
      const [a, b, shareOf] = args as [Waiting, Waiting, ShareOf];
      const precedes = (x: Waiting, y: Waiting): boolean =>
        (compare({ ...x }, { ...y }, shareOf) as number) < 0;
      const answer = compare({ ...a }, { ...b }, shareOf);
      if (typeof answer !== "number") return answer;
      const reverse = compare({ ...b }, { ...a }, shareOf) as number;
      this.signs.add(Math.sign(answer)).add(Math.sign(reverse));
      const [isBefore, isAfter] = [answer < 0, reverse < 0];
      const [first, second] = isBefore ? [a, b] : [b, a];
      const others = this.recent.filter(({ order }) => order !== a.order && order !== b.order);
      this.recent = [a, b, ...others].slice(0, waitingKept);
      if (!isBefore && !isAfter) return answer;
      const third = others.find((it) => precedes(second, it) && precedes(it, first));
      const circle = isBefore && isAfter ? [a, b, a] : third && [first, second, third, first];
      if (circle !== undefined) {
        const message = `queueing.compare puts ${circle.map(describe).join(" before ")}`;
        this.judge.fail("consistent-order", message);
      }
      return answer;
    };
  }
}
