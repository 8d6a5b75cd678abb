/** What a key may do, and how a route names what it takes. */
import * as Context from "effect/Context";

export const permissions = [
  /** See its project's sandboxes, trajectories, jobs and images. It wakes nothing. */
  "read",
  /** Create, use and remove its project's sandboxes, jobs and rollouts. */
  "run",
  /** Import, snapshot and remove its project's images. */
  "images",
  /** Make subprojects and keys, within what it has itself. */
  "delegate",
  /** Read the audit log of its project and those below it. */
  "audit",
  /** See the whole cluster: nodes, metrics, queues and the policy. It changes nothing. */
  "monitor",
  /** Change nodes, the policy and join tokens. */
  "operate",
  /** All of the others, with `delegate` and `audit` over every project. */
  "admin",
] as const;
export type Permission = (typeof permissions)[number];

/**
 * Every route has this annotation, or its group has. The gateway checks it before the route's
 * handler runs. `any` lets in every valid key.
 */
export class Needs extends Context.Tag("dsec/Needs")<Needs, Permission | "any">() {}

/** Whether calls go to the audit log. Without it, that follows from `Needs` and the method. */
export class Audited extends Context.Tag("dsec/Audited")<Audited, boolean>() {}
