/** The tokens of sandboxes that this gateway has lately served, and who their users are. */
import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { UserView } from "../../../link/file-calls.ts";
import { problem } from "../../../problem.ts";
import { CountedTurns } from "../../../promises.ts";
import type { Seals } from "../seals.ts";

const maxRemembered = 10_000;
const triesPerTurn = 250;
const maxSearches = 32;

export interface Pass {
  readonly id: string;
  readonly token: string;
}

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
  /** Sandboxes by token, the latest last. */
  private readonly sandboxes = new Map<string, string>();
  private readonly views = new Map<string, UserView>();
  private readonly searches = new CountedTurns();

  constructor(seals: Seals) {
    this.seals = seals;
  }

  /** Gives the token with which this key reaches that sandbox, and no other. */
  admit(apiKey: string, id: string): string {
    const token = this.seals.seal(apiKey, `sandbox ${id}`);
    remember(this.sandboxes, token, id);
    return token;
  }

  apiKeyOf({ id, token }: Pass): string {
    const apiKey = this.seals.open(token, `sandbox ${id}`);
    if (apiKey === null) throw problem("unauthorized", "the access token is not this sandbox's");
    remember(this.sandboxes, token, id);
    return apiKey;
  }

  /** A signed URL names no sandbox, so each token is tried. Anyone can ask, hence the bounds. */
  async findSigner({ signature, around: [before, after] }: Signed): Promise<Pass> {
    if (this.searches.count >= maxSearches) throw problem("busy", "too many signed URLs at once");
    return this.searches.take(async () => {
      for (const [at, [token, id]] of [...this.sandboxes].reverse().entries()) {
        const digest = createHash("sha256").update(`${before}${token}${after}`).digest("base64");
        if (`v1_${digest.replace(/=+$/, "")}` === signature) return { id, token };
        if (at % triesPerTurn === triesPerTurn - 1) await nextTurn();
      }
      const cause = "or this gateway has not served its sandbox lately";
      throw problem("unauthorized", `the signature is wrong, ${cause}`);
    });
  }

  async viewOf(id: string, user: string | null, look: () => Promise<UserView>): Promise<UserView> {
    const key = `${id} ${user ?? ""}`;
    return remember(this.views, key, this.views.get(key) ?? (await look()));
  }
}
