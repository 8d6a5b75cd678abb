import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { expect, it } from "vitest";
import { agentCapabilities, commandCapabilities } from "../../src/runtime/agent/capabilities.ts";
import { macros } from "./calls.ts";
import { describeAgent } from "./harness.ts";

const { EPERM, ENOENT, ENOSYS, ENOTDIR, ESRCH } = constants.errno;

for (const stdio of [false, true]) {
  describeAgent(
    `the guards, ${stdio ? "on stdio" : "on a socket"}`,
    { stdio, probe: true, v2: true },
    (box) => {
      const status = async (pid, user = "root") => {
        const { out } = await box.run(
          { kind: "exec", argv: ["cat", `/proc/${pid}/status`] },
          { user },
        );
        return Object.fromEntries(out.split("\n").map((line) => line.split(/:\s+/)));
      };
      const errnos = async (calls) => {
        const numbers = macros();
        const lines = calls.map((it) => `probe call ${it.replace(/^[a-z]\w+/, (n) => numbers[n])}`);
        const results = (await box.run(lines.join("\n"))).out.trim().split("\n");
        return Object.fromEntries(calls.map((call, index) => [call, Number(results[index])]));
      };
      const expectAll = async (calls, errno) =>
        expect(await errnos(calls)).toEqual(Object.fromEntries(calls.map((it) => [it, errno])));

      it("keep root from signalling the agent", async () => {
        await box.run("for signal in $(seq 64); do kill -$signal 1; done; kill -9 -1");
        expect((await box.run("echo alive")).out).toBe("alive\n");
      });

      it("keep root from tracing, reading, slowing or limiting it", async () => {
        const [seize, nofile] = [0x4206, 7];
        await expectAll(
          [`ptrace ${seize} 1`, "setpriority 0 1 19", `prlimit64 1 ${nofile}`],
          EPERM,
        );
        for (const attempt of [
          ...["fd/0", "exe", "root"].map((name) => `readlink /proc/1/${name}`),
          ...["mem", "environ"].map((name) => `: < /proc/1/${name} && cat /proc/1/${name}`),
          "taskset -p 1 1",
          "ionice -c 3 -p 1",
        ]) {
          expect([attempt, (await box.run(attempt)).exitCode]).toEqual([attempt, 1]);
        }
      });

      it("leave commands only the stated capabilities", async () => {
        const numbers = macros();
        const mask = (names) =>
          names
            .reduce((bits, name) => bits + 2 ** numbers[name], 0)
            .toString(16)
            .padStart(16, "0");
        const [some, none] = [mask(commandCapabilities), mask([])];
        const common = { CapBnd: some, CapInh: none, CapAmb: none, NoNewPrivs: "1", Seccomp: "2" };
        expect(await status("self")).toMatchObject({ ...common, CapEff: some, CapPrm: some });
        expect(await status("self", "worker")).toMatchObject({ ...common, CapPrm: none });
        const extra = stdio ? [] : ["CAP_SYS_ADMIN"];
        expect((await status(1)).CapPrm).toBe(mask([...agentCapabilities, ...extra]));
      });

      it("pass on no descriptor, signal state or group of the agent's", async () => {
        const clear = "0".repeat(16);
        const expected = { SigBlk: clear, SigIgn: clear, Umask: "0022", Gid: "0\t0\t0\t0" };
        expect(await status("self")).toMatchObject(expected);
        expect((await box.run("ls /proc/$$/fd; true")).out).toBe("0\n1\n2\n");
        expect((await box.run("cat /proc/self/oom_score_adj; ulimit -Sc")).out).toBe("1000\n0\n");
        for (let fd = 4; fd < 16; fd++) {
          const cwd = `/proc/self/fd/${fd}`;
          // Until the program runs, two of them are the copies of the shells.
          const errno = fd < 6 ? ENOTDIR : ENOENT;
          await expect(box.start("true", { cwd })).rejects.toMatchObject({ errno });
        }
      });

      it("put commands in the sandbox's cgroup, or else behind the agent", async () => {
        if (stdio) {
          const { out } = await box.run("cut -d ' ' -f 19 /proc/1/stat /proc/self/stat");
          const [agent, command] = out.split("\n").map(Number);
          return expect(command).toBeGreaterThan(agent);
        }
        const number = await box.start("cut -d : -f 3 /proc/self/cgroup | sort -u; exec cat", {
          stdin: "open",
        });
        expect((await box.follow(number, "\n")).toString()).toBe("/\n");
        await expect
          .poll(() => readFileSync(`${box.cgroups[0]}/cgroup.procs`, "utf8"), { timeout: 20_000 })
          .toMatch(/^\d+\n$/);
        await box.session.acknowledge(number);
      });

      // With these arguments each call would fail with another errno if the filter let it through.
      it("filter system calls", async () => {
        const refused = [
          "keyctl",
          "add_key",
          "bpf",
          "perf_event_open",
          "setns",
          "mount",
          "unshare",
        ];
        const [newUser, vsock] = [0x10000000 | 0x200, 40];
        await expectAll(
          [...refused.map((name) => `${name} -1 -1 -1`), `clone ${newUser}`, `socket ${vsock} 0`],
          EPERM,
        );
        await expectAll(["userfaultfd 3", "personality 0x40000"], EPERM);
        await expectAll(["clone3", "io_uring_setup", "fsopen", "open_tree -1", "1000"], ENOSYS);
        await expectAll(["getpid", "socket 1 1", "personality 0xffffffff", "close_range 9 9"], 0);
        await expectAll(["ptrace 2 999999"], ESRCH);
        if (process.arch !== "x64") return;
        await expectAll([`${0x40000000 + 39}`], ENOSYS);
        // A kernel without 32-bit calls kills the caller instead.
        expect([`${-ENOSYS}\n`, ""]).toContain((await box.run("probe getpid32")).out);
      });

      it("keep the agent small when it is idle", async () => {
        await box.run("head -c 3000000 /dev/zero", {
          stdin: Buffer.alloc(4e6),
          maxOutputBytes: 4e6,
        });
        await box.run("sleep 1.1");
        expect(parseInt((await status(1)).VmRSS)).toBeLessThan(400);
      });

      it("keep it from running as anything but PID 1", async () => {
        const { exitCode, err } = await box.run("/dsec-agent --stdio; exit $?");
        expect([exitCode, err]).toEqual([2, expect.stringContaining("only as PID 1")]);
      });
    },
  );
}
