/** One entry of an allow list or of a service: [udp://]HOST[:PORT[-PORT]]. */
import { isIPv4, isIPv6 } from "node:net";
import { domainToASCII } from "node:url";
import { type Block, parseBlock } from "./blocks.ts";

export interface Ports {
  readonly protocol: "tcp" | "udp";
  readonly from: number;
  readonly to: number;
}

export type Target =
  | { readonly kind: "block"; readonly block: Block }
  /** In lower-case ASCII: a name, `*.` and a name, or `*`. */
  | { readonly kind: "domain"; readonly pattern: string }
  | { readonly kind: "sandbox"; readonly id: string };

export type Entry = Target & Ports;

const portOfScheme = new Map(Object.entries({ http: 80, https: 443, ssh: 22, git: 9418 }));

export function isDomain(name: string): boolean {
  return name.length <= 253 && /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/.test(name);
}

export function isSandboxId(name: string): boolean {
  return /^sb-\d+-\d+-\d+$/.test(name);
}

export function matches(pattern: string, name: string): boolean {
  return pattern.startsWith("*") ? name.endsWith(pattern.slice(1)) : name === pattern;
}

function parseTarget(host: string): Target {
  if (host === "*") return { kind: "domain", pattern: host };
  if (/^[\d./]+$/.test(host)) return { kind: "block", block: parseBlock(host) };
  const wildcard = host.startsWith("*.") ? "*." : "";
  const written = host.slice(wildcard.length);
  if (written.includes("*")) throw new Error("a * stands alone or first, as in *.example.org");
  // It would cut a name short at one of these, or decode it.
  const name = /[\\%\s]/.test(written) ? "" : domainToASCII(written).replace(/\.$/, "");
  if (!isDomain(name) || isIPv4(name)) {
    throw new Error("expected a domain, *.DOMAIN, an IPv4 address or block, or a sandbox's id");
  }
  if (wildcard === "" && isSandboxId(name)) return { kind: "sandbox", id: name };
  return { kind: "domain", pattern: wildcard + name };
}

function parsePorts(text: string): { from: number; to: number } {
  const [, first, last = first] = /^(\d{1,5})(?:-(\d{1,5}))?$/.exec(text) ?? [];
  const [from, to] = [Number(first), Number(last)];
  if (!(from >= 1 && from <= to && to <= 65_535)) {
    throw new Error("expected a port from 1 to 65535, or a rising range such as 8000-8099");
  }
  if (from === 53 && to === 53) {
    throw new Error(
      "port 53 always leads to the sandbox's own resolver; allow the domains instead",
    );
  }
  return { from, to };
}

/** Throws what is wrong with it. */
export function parseEntry(text: string): Entry {
  const [, written = "tcp", rest = ""] = /^(?:([a-z+]+):\/\/)?(.*)$/is.exec(text.trim()) ?? [];
  const scheme = written.toLowerCase();
  const usualPort = portOfScheme.get(scheme);
  if (usualPort === undefined && scheme !== "tcp" && scheme !== "udp") {
    throw new Error(`${scheme}:// is not known; write HOST:PORT, or udp://HOST:PORT`);
  }
  if (rest.includes("@")) throw new Error("a rule holds no user or password; give the host alone");
  if (rest.startsWith("[") || isIPv6(rest.replace(/\/\d+$/, ""))) {
    throw new Error("sandboxes have no IPv6; give a domain or an IPv4 address");
  }
  const [, host = "", ports, path = ""] =
    /^([\d.]+\/\d+(?=:|$)|[^:/?#]*)(?::([^/?#]*))?(.*)$/s.exec(rest) ?? [];
  const target = parseTarget(host);
  if (path !== "" && path !== "/") {
    const whole = text.trim().slice(0, -path.length);
    throw new Error(`a rule cannot tell paths apart; to open the whole host, write ${whole}`);
  }
  const range =
    ports === undefined ? { from: usualPort ?? 1, to: usualPort ?? 65_535 } : parsePorts(ports);
  return { ...target, protocol: scheme === "udp" ? "udp" : "tcp", ...range };
}
