/** `dsec-ts/testing`. What is exported here keeps working in every later release. */
export { clusters, faults, scenarios, type ScenarioValue, workloads } from "./arbitraries.ts";
export { checkPolicy, type PolicyCheck, type PolicyCheckOptions } from "./check-policy.ts";
export { checkScenario, type ScenarioCheck } from "./check-scenario.ts";
export type { Invariant, Violation } from "./invariant.ts";
export { invariantNames } from "./invariants/index.ts";
export { testPolicy } from "./test-policy.ts";
