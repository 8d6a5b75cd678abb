/** The files of COPY steps. Each upload is a tar in the layer store, kept as long as any unused one. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { TLSSocket } from "node:tls";
import { problem } from "../../../problem.ts";
import type { Contents } from "../../contents.ts";
import { admit, demand } from "../../http/exchange.ts";
import { bodyOf } from "../../http/input.ts";
import type { Keys } from "../../keys.ts";
import type { Store } from "../../tables.ts";
import type { Seals } from "../seals.ts";
import { queryOf } from "../wire.ts";

export const uploadPath = "/e2b-uploads";
const urlLifeMs = 3_600_000;

interface UploadParts {
  readonly sql: Store;
  readonly contents: Contents;
  readonly keys: Keys;
  readonly seals: Seals;
}

export class Uploads {
  private readonly parts: UploadParts;

  constructor(parts: UploadParts) {
    this.parts = parts;
  }

  /** Gives the tar's digest. Asking keeps it for a while. */
  async find(project: string, hash: string): Promise<string | undefined> {
    const { sql, contents } = this.parts;
    const row = await sql
      .updateTable("e2b_uploads")
      .set({ at_ms: Date.now() })
      .where("project", "=", project)
      .where("hash", "=", hash)
      .returning("digest")
      .executeTakeFirst();
    return row && (await contents.findLayer(project, row.digest))?.digest;
  }

  /** Clients send no key to it. It leads back by the way that this request came. */
  urlFor({ headers, socket }: IncomingMessage, apiKey: string, hash: string): string {
    const isSecure = socket instanceof TLSSocket || headers["x-forwarded-proto"] === "https";
    const until = `${Date.now() + urlLifeMs}`;
    const token = this.parts.seals.seal(apiKey, `upload ${hash} ${until}`);
    const query = new URLSearchParams({ hash, until, token }).toString();
    return `${isSecure ? "https" : "http"}://${headers.host}${uploadPath}?${query}`;
  }

  async receive(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { sql, contents, keys, seals } = this.parts;
    const { hash = "", until, token = "" } = queryOf(request, ["hash", "until", "token"]);
    const apiKey = seals.open(token, `upload ${hash} ${until}`);
    if (apiKey === null || Number(until) < Date.now()) {
      throw problem("unauthorized", "this URL for an upload is wrong, or has expired");
    }
    const exchange = await admit(keys, apiKey, request, response);
    demand(exchange, "images");
    const { project } = exchange.caller;
    const { digest } = await contents.addLayer(project, bodyOf(request));
    const changing = { digest, at_ms: Date.now() };
    await sql
      .insertInto("e2b_uploads")
      .values({ project, hash, ...changing })
      .onConflict((it) => it.columns(["project", "hash"]).doUpdateSet(changing))
      .execute();
  }

  async forgetOld(beforeMs: number): Promise<void> {
    await this.parts.sql.deleteFrom("e2b_uploads").where("at_ms", "<", beforeMs).execute();
  }
}
