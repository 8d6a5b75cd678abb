/** Checks a request's rules against the operator's settings. */
import { closestName } from "../../config/suggest.ts";
import type { NetworkRules } from "../../sdk/api/network.ts";
import { fieldProblem, messageOf, quoted } from "../problem.ts";
import {
  type Block,
  contains,
  formatBlock,
  loopback,
  overlaps,
  ownBlock,
  parseBlock,
  unroutable,
} from "./blocks.ts";
import { type Entry, matches, parseEntry } from "./entries.ts";
import type { Grant, Policy } from "./policy.ts";
import type { NetworkSettings } from "./settings.ts";

/** Their hosts differ from site to site, so the operator gives them. */
const usualServices = ["pypi", "npm", "apt", "conda", "crates", "go", "maven", "rubygems"];

/** What no rule opens, and why. */
export function forbiddenBlocks(settings: NetworkSettings): { block: Block; reason: string }[] {
  const because = (reason: string) => (block: Block) => ({ block, reason });
  return [
    because(
      "is the sandbox's own loopback; for the host's services, name another of its addresses",
    )(loopback),
    because("is the sandboxes' router; for the gateway, use services: { gateway: true }")(ownBlock),
    because("holds the sandboxes; name one by its id")(parseBlock(settings.pool)),
    because("holds the routers' links to the host")(parseBlock(settings.uplinks)),
    ...unroutable.map(because("is not routed")),
    ...settings.forbidden.map(parseBlock).map(because("is closed by network.forbidden")),
  ];
}

function entryOf(text: string, field: string, settings: NetworkSettings): Entry {
  try {
    const entry = parseEntry(text);
    if (entry.kind === "domain" && entry.pattern === "localhost") {
      throw new Error("that is the sandbox itself; for the host's services, name its address");
    }
    if (entry.kind !== "block") return entry;
    const bar = forbiddenBlocks(settings).find(({ block }) => contains(block, entry.block));
    if (bar !== undefined) throw new Error(`${formatBlock(bar.block)} ${bar.reason}`);
    return entry;
  } catch (error) {
    throw fieldProblem(field, `${quoted(text.replace(/[^/]*@/, "...@"))}: ${messageOf(error)}`);
  }
}

function whyUnknown(name: string, known: readonly string[]): string {
  const near = usualServices.includes(name) ? undefined : closestName(name, known);
  if (near !== undefined) return `unknown service; did you mean ${near}?`;
  const meant = closestName(name, usualServices) ?? (/^[\w-]{1,64}$/.test(name) ? name : "NAME");
  return (
    `this deployment has no service ${quoted(name)}, only ${known.join(", ")}. Its operator can ` +
    `add to the config: network: { services: { ${meant}: ["mirror.example.org:443"] } }`
  );
}

function collide(one: Entry, other: Entry): boolean {
  if (one.protocol !== other.protocol || one.from > other.to || other.from > one.to) return false;
  if (one.kind === "block" && other.kind === "block") return overlaps(one.block, other.block);
  if (one.kind !== "domain" || other.kind !== "domain") return false;
  return matches(one.pattern, other.pattern) || matches(other.pattern, one.pattern);
}

/** Throws a problem that names the field at fault. */
export function policyOf(rules: NetworkRules, settings: NetworkSettings): Policy {
  const { services = {}, allow = [] } = rules;
  const known = ["gateway", ...Object.keys(settings.services)];
  const named = Object.entries(services).flatMap(([name, isOpen]) => {
    const field = `network.services.${name.slice(0, 64)}`;
    // With nothing else open, it is closed wherever its hosts may be.
    const isMoot = !isOpen && allow.length === 0 && usualServices.includes(name);
    if (!known.includes(name) && !isMoot) throw fieldProblem(field, whyUnknown(name, known));
    const texts = settings.services[name] ?? [];
    return texts.map((text) => ({ name, field, isOpen, text, entry: parseEntry(text) }));
  });
  const closed = named.filter((it) => !it.isOpen);
  const open: Grant[] = [];
  for (const { field, text, entry } of named.filter((it) => it.isOpen)) {
    const twin = closed.find((it) => collide(it.entry, entry));
    if (twin !== undefined) {
      const cause = `it shares ${text} with ${twin.name}, so one cannot be open and the other closed`;
      throw fieldProblem(field, cause);
    }
    open.push({ ...entryOf(text, field, settings), isFromService: true });
  }
  for (const [index, text] of allow.entries()) {
    const field = `network.allow[${index}]`;
    if (known.includes(text) || usualServices.includes(text)) {
      throw fieldProblem(field, `${text} is a service; write services: { ${text}: true }`);
    }
    open.push({ ...entryOf(text, field, settings), isFromService: false });
  }
  return { gateway: services.gateway === true, open, closed: closed.map((it) => it.entry) };
}

export function checkRules(rules: NetworkRules, settings: NetworkSettings): void {
  policyOf(rules, settings);
}
