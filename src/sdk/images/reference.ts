import { refuse } from "../../archive/errors.ts";
import { digestPattern } from "./content.ts";

export const dockerHub = "docker.io";

export interface Reference {
  /** A host and perhaps a port. */
  readonly registry: string;
  readonly repository: string;
  readonly tag: string;
  /** If present, it decides, and the tag is a comment. */
  readonly digest: string | undefined;
}

const hostPattern = /^([a-z\d]([a-z\d.-]*[a-z\d])?|\[[\da-f:]+\])(:\d{1,5})?$/i;
const componentPattern = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;
const tagPattern = /^\w[\w.-]{0,127}$/;
const maxNameLength = 255;

/** Gives the reason, for text that breaks Docker's rules for naming images. */
function tryReference(text: string): Reference | string {
  const [, name = "", tag = "latest", digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text)!;
  if (digest !== undefined && !digestPattern.test(digest)) {
    return "what follows @ must be sha256: and 64 hex digits";
  }
  if (!tagPattern.test(tag)) return "a tag is 1 to 128 letters, digits and _ . -";
  const parts = name.split("/");
  const hasHost = parts.length > 1 && /[.:A-Z]|^localhost$/.test(parts[0]!);
  const host = hasHost ? parts.shift()! : dockerHub;
  if (!hostPattern.test(host) || !URL.canParse(`https://${host}`)) return "the host is not valid";
  if (name.length > maxNameLength || !parts.every((part) => componentPattern.test(part))) {
    return `a name is up to ${maxNameLength} lower-case letters and digits, joined by / . _ or -`;
  }
  const registry = host === "index.docker.io" ? dockerHub : host;
  if (registry === dockerHub && parts.length === 1) parts.unshift("library");
  return { registry, repository: parts.join("/"), tag, digest };
}

export function parseReference(text: string): Reference {
  const reference = tryReference(text);
  if (typeof reference !== "string") return reference;
  return refuse(`no such file, and not a registry reference: ${reference}`);
}

/** Whether two names mean one image, as `app` and `docker.io/library/app:latest` do. */
export function isSameName(a: string, b: string): boolean {
  const reference = tryReference(a);
  if (typeof reference === "string") return a === b;
  return JSON.stringify(reference) === JSON.stringify(tryReference(b));
}

export const apiHostOf = (registry: string): string =>
  registry === dockerHub ? "registry-1.docker.io" : registry;
