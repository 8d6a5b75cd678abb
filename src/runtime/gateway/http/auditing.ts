/** Says in the audit log's terms what a request asked for, and never with a secret. */
import type { IncomingMessage } from "node:http";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import type { Services } from "../services.ts";
import type { Call } from "../tenants/audit.ts";
import { madeSecrets } from "../tenants/secrets.ts";
import { decodedBodyOf } from "./input.ts";
import type { Rule } from "./rules.ts";

/** What only a route knows of a call that has succeeded. */
export interface AuditNote {
  /** Whose log it belongs in, if not the caller's. */
  readonly project?: string;
  readonly [name: string]: unknown;
}

const maxRequestLength = 512;
const maxDetailLength = 2048;
const hidden = "[secret]";

const notes = new WeakMap<IncomingMessage, AuditNote>();

export function noteForAudit(request: IncomingMessage, note: AuditNote): void {
  notes.set(request, note);
}

function cut(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength)}...` : text;
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** People give a secret where its id belongs. */
function redact({ keys, cluster }: Services, text: string): string {
  const isSecret = keys.isValid(text) || cluster.joinTokens.isKnown(text);
  return isSecret ? hidden : text.replace(madeSecrets, hidden);
}

export function callOf(
  services: Services,
  rule: Rule,
  request: IncomingMessage,
  key: KeyInfo | null,
): Call {
  const url = cut(request.url!, 4 * maxRequestLength).replace(/[^/?&=]+/g, (part) =>
    redact(services, unescaped(part)),
  );
  // An admin's calls are about the whole cluster, and no business of the project that it is in.
  const isOfCluster = key === null || (key.admin && !rule.isWithinProject);
  return {
    ...services.audit.stamp(),
    key: key && { id: key.id, name: key.name, project: key.project },
    address: request.socket.remoteAddress ?? null,
    project: isOfCluster ? null : key.project,
    action: rule.action,
    request: cut(`${request.method} ${url}`, maxRequestLength),
    detail: null,
  };
}

/** The call, with what its route has read and noted since. */
export function withDetail(
  services: Services,
  rule: Rule,
  request: IncomingMessage,
  call: Call,
): Call {
  const body = decodedBodyOf(request) as { readonly name?: unknown } | undefined;
  const note = notes.get(request);
  // An image's variables may hold anything.
  const detail = JSON.stringify(
    { ...(rule.isWithinProject ? { name: body?.name } : body), ...note },
    (_, value: unknown) => (typeof value === "string" ? redact(services, value) : value),
  );
  return {
    ...call,
    project: note?.project ?? call.project,
    detail: detail === "{}" ? null : cut(detail, maxDetailLength),
  };
}
