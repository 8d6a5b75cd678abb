import { describe, expect, it } from "vitest";
import { machineFor } from "../../src/runtime/backends/firecracker/machine.ts";
import { scripts } from "../../src/runtime/backends/firecracker/requests.ts";
import { limits } from "../../src/sdk/api/limits.ts";
import { faultsOf, findSpecifications, readSpecification } from "./specification.ts";

function machineOf(layersAs, layers, size = { cpuMilli: 1000, memoryMiB: 512 }) {
  const stack = Array.from({ length: layers }, (_, at) => ({
    digest: at,
    bytes: 4096 + at * 2 ** 20,
  }));
  return machineFor(
    { root: { layers: [], stack }, ...size },
    { layersAs, release: "1.14.0", kernel: "", hasCard: true },
  );
}

const sizes = [
  { cpuMilli: 1, memoryMiB: 1 },
  { cpuMilli: 2500, memoryMiB: 1000.5 },
  { cpuMilli: 1_000_000, memoryMiB: 2 ** 20 },
];
const depths = Array.from({ length: limits.sandboxStack }, (_, at) => at + 1);
const machines = ["block", "pmem"].flatMap((layersAs) =>
  depths.flatMap((layers) => sizes.map((size) => machineOf(layersAs, layers, size))),
);

describe("a Firecracker machine", () => {
  const devicesOf = (machine) =>
    scripts
      .configure(machine)
      .filter((it) => /^\/(drives|pmem|vsock|balloon|network)/.test(it.path));

  it.each(["block", "pmem"])("has a read-only device for each layer, as %s", (layersAs) => {
    for (const layers of depths) {
      const machine = machineOf(layersAs, layers);
      const writable = devicesOf(machine).filter(
        ({ body }) => body.path_on_host && !(body.is_read_only ?? body.read_only),
      );
      expect(writable.map((it) => it.path)).toEqual(["/drives/disk"]);
      expect(devicesOf(machine).length).toBeGreaterThanOrEqual(layers + 4);
      expect(devicesOf(machine).length).toBeLessThanOrEqual(machine.bus === "mmio" ? 17 : 31);
    }
  });

  it("is the same for stacks of drives, so that they share a template", () => {
    expect(machineOf("block", 1)).toEqual(machineOf("block", 13));
    expect(machineOf("pmem", 3).mappedMiB).toEqual([2, 2, 4]);
  });
});

const paths = findSpecifications();
const lack = "needs DSEC_FIRECRACKER_SPEC, or a release of Firecracker with its specification";
if (paths.length === 0) it.skip(`every request follows the specification (${lack})`, () => {});

describe.each(paths.map(readSpecification))("the API of Firecracker $info.version", (api) => {
  it.each(Object.keys(scripts))("takes every request of %s", (name) => {
    const requests = machines.flatMap((machine) => scripts[name](machine));
    expect(requests.length).toBeGreaterThanOrEqual(machines.length);
    const faults = requests.flatMap((request) =>
      faultsOf(api, request).map((it) => `${request.method} ${request.path}: ${it}`),
    );
    expect([...new Set(faults)]).toEqual([]);
  });

  const size = { vcpu_count: 1, mem_size_mib: 128 };
  const drive = { drive_id: "a", is_root_device: false };
  const load = (backend) => ({ snapshot_path: "a", mem_backend: backend });
  it.each([
    ["there is no path /machine", "PUT", "/machine", size],
    ["/vm takes no PUT", "PUT", "/vm", { state: "Paused" }],
    ["body is missing", "PUT", "/actions", undefined],
    ["body is unknown", "GET", "/", {}],
    ["body.mem_size_mib is missing", "PUT", "/machine-config", { vcpu_count: 1 }],
    ["body.vcpu_count is no integer", "PUT", "/machine-config", { ...size, vcpu_count: 1.5 }],
    ["body.vcpu_count is above 32", "PUT", "/machine-config", { ...size, vcpu_count: 33 }],
    ["body.guest_cid is below 3", "PUT", "/vsock", { guest_cid: 2, uds_path: "a" }],
    ["body.state is none of Paused, Resumed", "PATCH", "/vm", { state: "Running" }],
    ["body.read_only is unknown", "PUT", "/drives/a", { ...drive, read_only: true }],
    ["body.drive_id differs from the path's", "PUT", "/drives/b", drive],
    [
      "body.mem_backend.backend_path is missing",
      ...["PUT", "/snapshot/load", load({ backend_type: "File" })],
    ],
  ])("refuses a request where %s", (fault, method, path, body) => {
    expect(faultsOf(api, { method, path, body })).toEqual([fault]);
  });
});
