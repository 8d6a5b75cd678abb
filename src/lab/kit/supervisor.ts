/** Runs the simulator's stretches under a time limit, with the clock and `Math.random` watched. */
import { createContext, Script } from "node:vm";
import type { Judge } from "./invariants/index.ts";
import type { Spy } from "./spy.ts";

// A script's time limit also interrupts the functions that it calls, and needs no second process.
const script = new Script("stretch()");
const context = createContext({});

type Undo = () => void;

function replace(owner: object, key: string, value: unknown): Undo {
  const own = Object.getOwnPropertyDescriptor(owner, key);
  Object.defineProperty(owner, key, { value, configurable: true, writable: true });
  return () =>
    void (own ? Object.defineProperty(owner, key, own) : Reflect.deleteProperty(owner, key));
}

/** The twins would find these too, but by chance: this gives the same report on every run. */
function watchImpureCalls(note: (name: string) => void): Undo {
  const sources = [
    ["Math", Math, "random"],
    ["Date", Date, "now"],
    ["performance", performance, "now"],
  ] as const;
  const undos = sources.map(([name, owner, key]) => {
    const real = Reflect.get(owner, key) as () => number;
    return replace(owner, key, () => (note(`${name}.${key}()`), real.call(owner)));
  });
  const watchedDate = new Proxy(Date, {
    construct(target, args, newTarget): object {
      if (args.length === 0) note("new Date()");
      return Reflect.construct(target, args, newTarget) as object;
    },
  });
  undos.push(replace(globalThis, "Date", watchedDate));
  return () => undos.forEach((undo) => undo());
}

export function supervisor(
  judge: Judge,
  spy: Spy,
  timeoutMs: number,
): <Value>(stretch: () => Value) => Value {
  const limit = judge.checks("returns") ? { timeout: Math.ceil(timeoutMs) } : {};
  return <Value>(stretch: () => Value): Value => {
    const undo = watchImpureCalls((name) => {
      if (spy.current !== null) judge.fail("deterministic", `${spy.current} called ${name}`);
    });
    context.stretch = stretch;
    try {
      return script.runInContext(context, { ...limit, displayErrors: false }) as Value;
    } catch (error) {
      if ((error as NodeJS.ErrnoException | null)?.code === "ERR_SCRIPT_EXECUTION_TIMEOUT") {
        judge.fail("returns", `${spy.current ?? "the core or a policy"} did not return in time`);
      }
      throw error;
    } finally {
      undo();
      context.stretch = null;
    }
  };
}
