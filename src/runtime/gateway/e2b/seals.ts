/**
 * Some of E2B's requests carry a token in place of the API key. Ours is that key, encrypted for one
 * purpose. So any gateway can check it, it ends with its key, and the store alone cannot forge one.
 */
import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import type { Store } from "../tables.ts";

const [cipherName, keyBytes, nonceBytes, tagBytes] = ["aes-256-gcm", 32, 12, 16] as const;

export class Seals {
  private readonly sql: Store;
  private cipherKey!: Buffer;
  private nonceKey!: Buffer;

  constructor(sql: Store) {
    this.sql = sql;
  }

  async load(): Promise<void> {
    const row = { id: 1, secret: randomBytes(keyBytes).toString("hex") };
    const adding = this.sql.insertInto("e2b_seal").values(row);
    await adding.onConflict((it) => it.doNothing()).execute();
    const { secret } = await this.sql.selectFrom("e2b_seal").selectAll().executeTakeFirstOrThrow();
    const derive = (use: string): Buffer =>
      Buffer.from(hkdfSync("sha256", secret, "", use, keyBytes));
    [this.cipherKey, this.nonceKey] = [derive("cipher"), derive("nonce")];
  }

  /** The same for the same arguments, since clients sign URLs with it. */
  seal(apiKey: string, purpose: string): string {
    const unique = createHmac("sha256", this.nonceKey).update(JSON.stringify([apiKey, purpose]));
    const nonce = unique.digest().subarray(0, nonceBytes);
    const cipher = createCipheriv(cipherName, this.cipherKey, nonce).setAAD(Buffer.from(purpose));
    const sealed = [cipher.update(apiKey), cipher.final()];
    return Buffer.concat([nonce, cipher.getAuthTag(), ...sealed]).toString("base64url");
  }

  /** Null unless it was sealed for this purpose. */
  open(token: string, purpose: string): string | null {
    const bytes = Buffer.from(token, "base64url");
    if (bytes.length <= nonceBytes + tagBytes) return null;
    const decipher = createDecipheriv(cipherName, this.cipherKey, bytes.subarray(0, nonceBytes))
      .setAAD(Buffer.from(purpose))
      .setAuthTag(bytes.subarray(nonceBytes, nonceBytes + tagBytes));
    const apiKey = decipher.update(bytes.subarray(nonceBytes + tagBytes));
    try {
      decipher.final();
      return apiKey.toString();
    } catch {
      return null;
    }
  }
}
