/** From the Promise client to Effect. Interruption aborts, and waits for what the abort undoes. */
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Option from "effect/Option";
import * as Runtime from "effect/Runtime";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { DsecError } from "./error.ts";

export type Request<A, R = never> = Effect.Effect<A, DsecError, R>;

function failure(error: unknown): Request<never> {
  return error instanceof DsecError ? Effect.fail(error) : Effect.die(error);
}

/** For a request that takes no signal. Interruption leaves it to finish unheard. */
export function request<A>(task: () => Promise<A> | A): Request<A> {
  return Effect.promise(async () => task()).pipe(Effect.catchAllDefect(failure));
}

export function abortable<A>(task: (signal: AbortSignal) => Promise<A>): Request<A> {
  return Effect.async((resume) => {
    const controller = new AbortController();
    const settled = (async () => task(controller.signal))().then(
      (value) => resume(Effect.succeed(value)),
      (error: unknown) => resume(failure(error)),
    );
    return Effect.promise(() => {
      controller.abort();
      return settled;
    });
  });
}

/** Unlike a bare `acquireRelease`, this can be interrupted while it waits in a queue. */
export function scoped<A>(
  acquire: (signal: AbortSignal) => Promise<A>,
  release: (resource: A) => PromiseLike<unknown>,
): Request<A, Scope.Scope> {
  const begin = Effect.sync(() => {
    const controller = new AbortController();
    const acquiring = acquire(controller.signal);
    return { controller, acquiring, held: acquiring.catch(() => undefined) };
  });
  return Effect.acquireRelease(begin, ({ controller, held }) =>
    request(async () => {
      controller.abort();
      const resource = await held;
      if (resource !== undefined) await release(resource);
      // A failure to clean up must not cost the caller a result.
    }).pipe(Effect.catchAll((error) => Effect.logWarning("dsec could not clean up", error))),
  ).pipe(
    Effect.flatMap(({ controller, acquiring }) =>
      request(() => acquiring).pipe(
        Effect.onInterrupt(() => Effect.sync(() => controller.abort())),
      ),
    ),
  );
}

export function streamOf<A>(
  open: (signal: AbortSignal) => AsyncIterable<A>,
): Stream.Stream<A, DsecError> {
  const begin = request(() => {
    const controller = new AbortController();
    return { controller, items: open(controller.signal)[Symbol.asyncIterator]() };
  });
  return Stream.acquireRelease(begin, ({ controller, items }) =>
    Effect.promise(async () => {
      // First, as `return` waits for a `next` that is under way.
      controller.abort();
      await items.return?.();
    }),
  ).pipe(
    Stream.flatMap(({ items }) =>
      Stream.repeatEffectOption(
        request(() => items.next()).pipe(
          Effect.asSomeError,
          Effect.flatMap((it) => (it.done ? Effect.fail(Option.none()) : Effect.succeed(it.value))),
        ),
      ),
    ),
  );
}

/** Hands `use` the stream's items. A failure of the stream keeps its type. */
export function consume<A, E, R, Result>(
  stream: Stream.Stream<A, E, R>,
  use: (items: AsyncIterable<A>, signal: AbortSignal) => Promise<Result>,
): Effect.Effect<Result, E | DsecError, R> {
  return Effect.scopedWith((scope) =>
    Effect.gen(function* () {
      const pull = yield* Stream.toPull(stream).pipe(Scope.extend(scope));
      const run = Runtime.runPromiseExit(yield* Effect.runtime<R>());
      const done = new AbortController();
      let failed: Option.Option<Cause.Cause<E>> = Option.none();
      async function* items(): AsyncGenerator<A> {
        for (;;) {
          const exit = await run(pull, { signal: done.signal });
          if (Exit.isFailure(exit)) {
            failed = Cause.flipCauseOption(exit.cause);
            if (Option.isNone(failed)) return;
            throw new Error("the stream failed");
          }
          yield* exit.value;
        }
      }
      return yield* abortable((signal) => use(items(), signal)).pipe(
        Effect.catchAllDefect((it) =>
          Effect.failCause(Option.getOrElse(failed, () => Cause.die(it))),
        ),
        Effect.ensuring(Effect.sync(() => done.abort())),
      );
    }),
  );
}

/** The same methods, with a `Request` in place of each promise. */
export type Requests<Plain> = {
  readonly [Name in keyof Plain]: Plain[Name] extends (...args: infer Args) => Promise<infer A>
    ? (...args: Args) => Request<A>
    : never;
};
