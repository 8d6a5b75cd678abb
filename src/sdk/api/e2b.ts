/** Some of E2B's SDKs take only keys of their own form, so each of ours has a spelling in it. */

export function asE2bKey(secret: string): string {
  return `e2b_${Buffer.from(secret).toString("hex")}`;
}

/** Any other text stays as it is. */
export function fromE2bKey(text: string): string {
  const hex = /^e2b_((?:[0-9a-f]{2})+)$/.exec(text)?.[1];
  return hex === undefined ? text : Buffer.from(hex, "hex").toString();
}
