/** Counts a gateway's requests and creates. Every label comes from a closed list. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { Backend } from "../../../core/model.ts";
import { RejectReason } from "../../../core/protocol.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { Metrics, type MetricSource } from "../../metrics.ts";
import { ProblemError } from "../../problem.ts";
import { nowMs } from "../../time.ts";
import type { IsWanted } from "../joint.ts";
import type { Placed } from "../placing.ts";

// As nginx has it.
const clientLeftStatus = 499;
const createResults = ["ready", "busy", "refused", "abandoned", "failed", "unavailable"] as const;

const routes = new WeakMap<IncomingMessage, string>();

/** A request that never gets as far counts under `none`. */
export function nameRoute(request: IncomingMessage, route: string): void {
  routes.set(request, route);
}

function resultOf(error: unknown): (typeof createResults)[number] {
  const code = error instanceof ProblemError ? error.problem.code : "internal";
  if (code === "busy" || code === "unavailable") return code;
  return code === "internal" || code === "ended" ? "failed" : "refused";
}

function secondsSince(sinceMs: number): number {
  return (nowMs() - sinceMs) / 1000;
}

export class GatewayMeter implements MetricSource {
  private readonly metrics = new Metrics<void>();
  private readonly requests = this.metrics.counter(
    "dsec_http_requests_total",
    "Requests that have been answered, or whose client has left (499).",
    [{ route: "none", status: "401" }],
  );
  private readonly requestTimes = this.metrics.histogram(
    "dsec_http_request_duration_seconds",
    "To the end of the answer, so with all of a command's or a stream's time.",
    ["route"],
  );
  private readonly creates = this.metrics.counter(
    "dsec_creates_total",
    "Creates, each of one sandbox or many. Those of calls, rollouts and verifiers count too.",
    createResults.map((result) => ({ result })),
  );
  private readonly sandboxes = this.metrics.counter(
    "dsec_created_sandboxes_total",
    "The sandboxes of the creates that became ready.",
    Backend.literals.map((backend) => ({ backend })),
  );
  private readonly createTimes = this.metrics.histogram(
    "dsec_create_duration_seconds",
    "From a create until all of its sandboxes were ready.",
    ["backend"],
  );
  private readonly placements = this.metrics.counter(
    "dsec_placements_total",
    "The placer's answers to creates.",
    ["placed", ...RejectReason.literals].map((result) => ({ result })),
  );
  private readonly waits = this.metrics.histogram(
    "dsec_placement_wait_seconds",
    "How long a create that was placed had waited for that.",
  );

  watchRequest(request: IncomingMessage, response: ServerResponse): void {
    const sinceMs = nowMs();
    response.once("close", () => {
      const route = routes.get(request) ?? "none";
      // A service in a sandbox could answer with any of a thousand.
      const sent = route === "ports" ? `${String(response.statusCode)[0]}xx` : response.statusCode;
      this.requests.inc({ route, status: String(response.headersSent ? sent : clientLeftStatus) });
      this.requestTimes.observe({ route }, secondsSince(sinceMs));
    });
  }

  async watchCreate(creating: Promise<SandboxInfo[]>, isWanted: IsWanted): Promise<SandboxInfo[]> {
    const sinceMs = nowMs();
    try {
      const sandboxes = await creating;
      const { backend } = sandboxes[0]!;
      this.creates.inc({ result: "ready" });
      this.sandboxes.inc({ backend }, sandboxes.length);
      this.createTimes.observe({ backend }, secondsSince(sinceMs));
      return sandboxes;
    } catch (error) {
      this.creates.inc({ result: isWanted() ? resultOf(error) : "abandoned" });
      throw error;
    }
  }

  async watchPlacing(placing: Promise<Placed>): Promise<Placed> {
    const sinceMs = nowMs();
    const placed = await placing;
    this.placements.inc({ result: typeof placed === "string" ? placed : "placed" });
    if (typeof placed !== "string") this.waits.observe(secondsSince(sinceMs));
    return placed;
  }

  render(): Promise<string> {
    return this.metrics.render();
  }
}
