/** The `calls` level of detail: an agent's loop as single thinks and tool calls. */
import { type Random, uniform } from "../../core/support/random.ts";
import { normalAt } from "../scenario/distribution.ts";
import { toolShareSteps } from "./cpu.ts";
import { type Guest, Time } from "./guest.ts";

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

/** Shortens the step to the next think or tool call. Tool calls are scaled to take their share. */
export function cutCall(guest: Guest, random: Random, toolShare: number): void {
  let callLeftMs = guest.get(Time.callLeft);
  if (callLeftMs <= 0) {
    guest.isInTool = !guest.isInTool;
    const tool = uniform(random) < 0.5 ? shell : fileTool;
    const toolScale = (thinkPerTool * toolShare) / (1 - toolShare);
    callLeftMs = guest.isInTool ? toolScale * drawMs(tool, random) : drawMs(think, random);
  }
  const stepMs = Math.min(guest.get(Time.stepLeft), callLeftMs);
  guest.set(Time.stepLeft, stepMs);
  guest.set(Time.callLeft, callLeftMs - stepMs);
  const toolCpuMilli = Math.min(guest.limitCpuMilli, Math.round(guest.stepCpuMilli / toolShare));
  guest.stepCpuMilli = guest.isInTool ? toolCpuMilli : 0;
  guest.stepToolSteps = guest.isInTool ? toolShareSteps : 0;
}
