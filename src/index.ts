/** The simulator as a library; the SDK is `dsec-ts/sdk`. What is exported here keeps working in every later release. */
export { InputError } from "./core/errors.ts";
export { isPlatformFault } from "./core/model.ts";
export type { Backend, NodeSpec, Outcome, SandboxSpec } from "./core/model.ts";
export type {
  NodeView,
  OvercommitPolicy,
  OwnPolicies,
  PlacementPolicy,
  PressurePolicy,
  QueuePolicy,
} from "./core/policies/types.ts";
export { plan, type PlanOptions } from "./lab/plan/plan.ts";
export type { PlanResult } from "./lab/plan/result.ts";
export { renderReport } from "./lab/report/html.ts";
export { simulate, type SimulateOptions } from "./sim/api.ts";
export type { SimulationResult } from "./sim/result.ts";
