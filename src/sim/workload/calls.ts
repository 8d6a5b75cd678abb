/** The `calls` level of detail: an agent's loop as single thinks and tool calls. */
import { type Random, uniform } from "../../core/support/random.ts";
import { normalAt } from "../scenario/distribution.ts";

// Lognormal fits to the AgentCgroup rollouts. Half of all tool calls are shell commands.
const think = { medianMs: 3250, sigma: 0.88 };
const shell = { medianMs: 549, sigma: 1.6 };
const fileTool = { medianMs: 26, sigma: 0.94 };
type Lognormal = typeof think;

function meanMs({ medianMs, sigma }: Lognormal): number {
  return medianMs * Math.exp((sigma * sigma) / 2);
}

function drawMs({ medianMs, sigma }: Lognormal, random: Random): number {
  return medianMs * Math.exp(sigma * normalAt(uniform(random)));
}

const thinkPerTool = meanMs(think) / ((meanMs(shell) + meanMs(fileTool)) / 2);

/** Tool calls are scaled to take their share of the time. */
export function drawCallMs(random: Random, isTool: boolean, toolShare: number): number {
  const tool = uniform(random) < 0.5 ? shell : fileTool;
  const toolScale = (thinkPerTool * toolShare) / (1 - toolShare);
  return isTool ? toolScale * drawMs(tool, random) : drawMs(think, random);
}

/** A segment's CPU is all used in its tool calls. */
export function toolCpuMilli(meanMilli: number, toolShare: number, limitMilli: number): number {
  return Math.min(limitMilli, Math.round(meanMilli / toolShare));
}
