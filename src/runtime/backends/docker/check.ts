import { existsSync } from "node:fs";
import { programPath } from "../../programs.ts";
import { swapFinding } from "../cgroups/findings.ts";
import { coreSchedulingLack } from "../cgroups/qos.ts";
import type { Finding } from "../driver.ts";
import { engineAddress } from "./address.ts";
import { quotaSupportOf } from "./disk.ts";
import { connectEngine, type EngineInfo, messageOf } from "./engine.ts";

const timeoutMs = 5000;
const nodeArchOf: Record<string, string> = { x86_64: "x64", aarch64: "arm64" };

function agentFinding(): Finding {
  const path = programPath("dsec-agent");
  if (existsSync(path)) return { subject: "agent", ok: true, detail: path };
  const remedy = "apt-get install musl-tools && npm run build";
  return { subject: "agent", ok: false, detail: `${path} is missing`, remedy };
}

function platformFinding({ OSType, Architecture }: EngineInfo): Finding {
  const subject = "architecture";
  const detail = `${OSType} on ${Architecture}`;
  if (OSType === "linux" && (nodeArchOf[Architecture] ?? Architecture) === process.arch) {
    return { subject, ok: true, detail };
  }
  return {
    subject,
    ok: false,
    detail: `the Engine runs ${detail}, but the agent is built for linux on ${process.arch}`,
    remedy: "run dsec on a machine of the Engine's architecture",
  };
}

/** An Engine that lacks one of these drops the limit, and starts the container all the same. */
function limitsFinding(info: EngineInfo): Finding {
  const limits = { CPU: info.CpuCfsQuota, memory: info.MemoryLimit, pids: info.PidsLimit };
  const lacking = Object.entries(limits).flatMap(([name, has]) => (has ? [] : [name]));
  if (lacking.length === 0) {
    const detail = `CPU, memory and pids${info.SwapLimit ? "" : ", but not swap"}`;
    return { subject: "limits", ok: true, detail };
  }
  return {
    subject: "limits",
    ok: false,
    detail: `the Engine cannot limit ${lacking.join(", ")}`,
    remedy: "enable these cgroup controllers, and delegate them if the Engine is rootless",
  };
}

function diskFinding(info: EngineInfo): Finding {
  const watched = "a sandbox is ended some seconds after it passes its limit";
  const details = {
    yes: `hard, on ${info.Driver}`,
    maybe: `hard if the Engine's XFS is mounted with pquota; otherwise ${watched}`,
    no: `not hard: ${watched}. Hard limits need XFS with pquota, btrfs or ZFS`,
  };
  return { subject: "disk limits", ok: true, detail: details[quotaSupportOf(info)] };
}

/** What an Engine that answers can do. */
export function findingsOf(info: EngineInfo): Finding[] {
  return [platformFinding(info), limitsFinding(info), diskFinding(info), agentFinding()];
}

async function serviceFindings(hasLocalSocket: boolean): Promise<Finding[]> {
  const isInReach = hasLocalSocket && process.geteuid?.() === 0;
  const needs = "needs root on the Engine's machine";
  const lack = isInReach ? await coreSchedulingLack() : `that ${needs}`;
  const cores = lack === null ? "core scheduling" : `no core scheduling, as ${lack}`;
  const qos = `best-effort sandboxes get 1/32 of the CPU weight; latency-sensitive ones get ${cores}`;
  const frozen = { subject: "pauses", ok: true, detail: `they only freeze: a reclaim ${needs}` };
  return [isInReach ? swapFinding() : frozen, { subject: "QoS", ok: true, detail: qos }];
}

function remedyFor(problem: string): string {
  if (problem.includes("EACCES")) return "usermod -aG docker $USER, and log in again";
  if (problem.includes("no such socket")) {
    return "apt-get install docker.io && systemctl start docker, or set DOCKER_HOST";
  }
  return "start Docker Engine 20.10 or newer there, or mend DOCKER_HOST and DOCKER_CERT_PATH";
}

/** The driver works if every finding is ok. */
export async function checkDocker(host?: string): Promise<Finding[]> {
  const subject = "Docker Engine";
  try {
    const address = engineAddress(host);
    const engine = await connectEngine(address, timeoutMs);
    engine.close();
    const detail = `${engine.info.ServerVersion} at ${address.text}`;
    const extras = serviceFindings(address.socketPath !== undefined);
    return [{ subject, ok: true, detail }, ...findingsOf(engine.info), ...(await extras)];
  } catch (error) {
    const detail = messageOf(error);
    return [{ subject, ok: false, detail, remedy: remedyFor(detail) }];
  }
}
