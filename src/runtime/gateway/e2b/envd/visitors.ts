/** The tokens of sandboxes that this gateway has lately served, and who their users are. */
import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { UserView } from "../../../link/file-calls.ts";
import { problem } from "../../../problem.ts";
import { CountedTurns } from "../../../promises.ts";
import { nowMs } from "../../../time.ts";
import type { Seals } from "../seals.ts";

const maxRemembered = 10_000;
const triesPerTurn = 250;
const maxSearches = 32;
// A command may add a home, or install bash.
const viewLastsMs = 2000;

export interface Signed {
  readonly signature: string;
  /** All that is signed, on either side of the token. */
  readonly around: readonly [string, string];
}

function remember<A>(map: Map<string, A>, key: string, value: A): A {
  map.delete(key);
  if (map.set(key, value).size > maxRemembered) map.delete(map.keys().next().value!);
  return value;
}

export class Visitors {
  private readonly seals: Seals;
  /** The latest last. */
  private readonly tokens = new Map<string, null>();
  private readonly views = new Map<string, { view: UserView; atMs: number }>();
  private readonly searches = new CountedTurns();

  constructor(seals: Seals) {
    this.seals = seals;
  }

  /** Gives the token with which this key reaches that sandbox. Old SDKs do not always send the id. */
  admit(apiKey: string, id: string): string {
    const token = `${id}.${this.seals.seal(apiKey, `sandbox ${id}`)}`;
    remember(this.tokens, token, null);
    return token;
  }

  identify(token: string): { apiKey: string; id: string } {
    const [, id = "", sealed = ""] = /^([\w-]+)\.([\w-]+)$/.exec(token) ?? [];
    const apiKey = this.seals.open(sealed, `sandbox ${id}`);
    if (apiKey === null) throw problem("unauthorized", "the access token is wrong");
    remember(this.tokens, token, null);
    return { apiKey, id };
  }

  /** A signed URL names no sandbox, so each token is tried. Anyone can ask, hence the bounds. */
  async findSigner({ signature, around: [before, after] }: Signed): Promise<string> {
    if (this.searches.count >= maxSearches) throw problem("busy", "too many signed URLs at once");
    return this.searches.take(async () => {
      for (const [at, token] of [...this.tokens.keys()].reverse().entries()) {
        const digest = createHash("sha256").update(`${before}${token}${after}`).digest("base64");
        if (`v1_${digest.replace(/=+$/, "")}` === signature) return token;
        if (at % triesPerTurn === triesPerTurn - 1) await nextTurn();
      }
      const cause = "or this gateway has not served its sandbox lately";
      throw problem("unauthorized", `the signature is wrong, ${cause}`);
    });
  }

  async viewOf(id: string, user: string | null, look: () => Promise<UserView>): Promise<UserView> {
    const key = `${id} ${user ?? ""}`;
    const known = this.views.get(key);
    const isSettled = known !== undefined && (user === null || known.view.home !== "/");
    if (isSettled && nowMs() < known.atMs + viewLastsMs) return known.view;
    return remember(this.views, key, { view: await look(), atMs: nowMs() }).view;
  }
}
