/**
 * The members of a create share a spec and a setup, which are most of each proposal. Between
 * machines those go as one text, which is written once, and read once for each run of them.
 */
import type { SandboxSpec } from "../../core/model.ts";
import type { Frame } from "./link.ts";
import type { Setup, ToEdge } from "./messages.ts";

type Proposal = Extract<ToEdge, { _tag: "Proposal" }>;
type Terms = readonly [SandboxSpec, Setup];

export type ShortProposal = readonly [
  version: number,
  offer: Omit<Proposal["offer"], "spec">,
  terms: string,
];

/** A spec has one setup. */
const written = new WeakMap<SandboxSpec, string>();
let lastRead: { readonly text: string; readonly terms: Terms } | undefined;

export function shorten(frame: Frame): Frame | ShortProposal {
  const notice = frame.body.kind === "notice" ? (frame.body.notice as ToEdge) : undefined;
  if (notice?._tag !== "Proposal") return frame;
  const { spec, ...offer } = notice.offer;
  let text = written.get(spec);
  if (text === undefined) written.set(spec, (text = JSON.stringify([spec, notice.setup])));
  return [frame.version, offer, text];
}

export function restore(packed: Frame | ShortProposal): Frame {
  if ("body" in packed) return packed;
  const [version, rest, text] = packed;
  if (lastRead?.text !== text) lastRead = { text, terms: JSON.parse(text) as Terms };
  const [spec, setup] = lastRead.terms;
  const notice: Proposal = { _tag: "Proposal", offer: Object.assign(rest, { spec }), setup };
  return { version, body: { kind: "notice", notice } };
}
