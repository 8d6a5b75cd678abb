/** How a sandbox's container is named, labelled and confined. */
import type { ContainerCreateOptions, HostConfig, ImageInspectInfo } from "dockerode";
import { posix } from "node:path";
import { agentCapabilities } from "../../agent/capabilities.ts";
import { serviceAddress } from "../../network/addresses.ts";
import type { Blueprint } from "../driver.ts";
import { maskedPaths } from "../oci/config.ts";
import type { EngineInfo } from "./engine.ts";

export const MiB = 2 ** 20;
export const edgeLabel = "dsec.edge";
export const sandboxLabel = "dsec.sandbox";
export const agentFile = ".dsec-agent";

/** The agent lives within the container's limits, and so does the runtime's threaded start-up. */
export const agentRoom = { memoryMiB: 4, pids: 4 } as const;

const cpuPeriodMicros = 100_000;
/** Of 1024. At idle priority a busy node would starve the agent too, and it would pass for dead. */
const bestEffortShares = 32;

export function containerName(edgeName: string, sandboxId: string): string {
  return `dsec-${edgeName}-${sandboxId}`;
}

export interface ContainerPlan {
  readonly edgeName: string;
  readonly blueprint: Blueprint;
  readonly image: ImageInspectInfo;
  readonly info: EngineInfo;
  readonly usesQuota: boolean;
}

function limitsOf({ blueprint, image, info, usesQuota }: ContainerPlan): HostConfig {
  const memoryBytes = (blueprint.memoryMiB + agentRoom.memoryMiB) * MiB;
  const diskBytes = blueprint.diskMiB * MiB;
  // A btrfs quota also counts what the container shares with its image.
  const quotaBytes = diskBytes + MiB + (info.Driver === "btrfs" ? image.Size : 0);
  return {
    CpuPeriod: cpuPeriodMicros,
    CpuQuota: Math.round(Math.min(blueprint.cpuMilli / 1000, info.NCPU) * cpuPeriodMicros),
    ...(blueprint.qos === "best-effort" && { CpuShares: bestEffortShares }),
    Memory: memoryBytes,
    MemorySwap: memoryBytes,
    PidsLimit: blueprint.pids + agentRoom.pids,
    // Its files outlive their writer, so a full one must leave memory to work in.
    ShmSize: (blueprint.memoryMiB * MiB) / 2,
    // Also beside a quota, which misses the files that the Engine mounts, such as /etc/hosts.
    Ulimits: [
      { Name: "fsize", Soft: diskBytes, Hard: diskBytes },
      { Name: "core", Soft: 0, Hard: 0 },
      { Name: "rtprio", Soft: 0, Hard: 0 },
    ],
    ...(usesQuota && { StorageOpt: { size: String(quotaBytes) } }),
  };
}

export function containerSettings(plan: ContainerPlan): ContainerCreateOptions {
  const { edgeName, blueprint, image } = plan;
  const Labels = { [edgeLabel]: edgeName, [sandboxLabel]: blueprint.id };
  // An image's volumes cannot be declined. With labels they can be found without their container.
  const volumes = Object.keys((image.Config as typeof image.Config | null)?.Volumes ?? {});
  const Mounts = volumes.map((path) => ({
    Type: "volume" as const,
    Source: "",
    Target: posix.resolve("/", path),
    VolumeOptions: { Labels, NoCopy: false, DriverConfig: { Name: "local", Options: {} } },
  }));
  return {
    Image: image.Id,
    Labels,
    Hostname: "sandbox",
    Entrypoint: [`/${agentFile}`],
    Cmd: ["--stdio"],
    User: "0:0",
    WorkingDir: "/",
    Healthcheck: { Test: ["NONE"] },
    OpenStdin: true,
    StdinOnce: false,
    Tty: false,
    HostConfig: {
      ...limitsOf(plan),
      Mounts,
      Init: false,
      LogConfig: { Type: "none", Config: {} },
      CapDrop: ["ALL"],
      CapAdd: [...agentCapabilities],
      SecurityOpt: ["no-new-privileges"],
      NetworkMode: "none",
      // For a network that is plugged in later. The dot keeps the host's search domains out.
      Dns: [serviceAddress],
      DnsSearch: ["."],
      MaskedPaths: maskedPaths,
      IpcMode: "private",
      CgroupnsMode: "private",
    } as HostConfig,
  };
}
