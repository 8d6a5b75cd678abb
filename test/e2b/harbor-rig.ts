/** Stock Harbor, and the two things that it is run against. */
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { ensureHarbor } from "../../scripts/harbor.js";
import { startDaemon } from "../live/daemon.ts";
import { startDockerEngine } from "../live/docker-engine.ts";
import { Place } from "../network/world.ts";

/** The tasks' FROM. No registry is asked: Debian 12 with its own Python 3.11 stands in for it. */
const baseName = "python:3.11-slim";
const basePath = "PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin";

const read = (...path) => readFileSync(join(...path), "utf8");

export class HarborRig {
  #closers = [];
  #jobs = 0;

  async start() {
    Object.assign(this, await ensureHarbor());
    this.folder = mkdtempSync(join(tmpdir(), "dsec-harbor-"));
    this.#closers.push(() => rmSync(this.folder, { recursive: true, force: true }));
    // It has only loopback, so nothing can be answered by E2B's service or a registry.
    this.place = await Place.create();
    this.#closers.push(() => this.place.stop());
  }

  async stop() {
    const errors = [];
    for (const close of this.#closers.splice(0).reverse()) {
      await Promise.resolve()
        .then(close)
        .catch((error) => errors.push(error));
    }
    if (errors.length > 0) throw new AggregateError(errors, "could not clean up");
  }

  /** With none of the caller's keys, proxies or settings. */
  async #run(variables, ...command) {
    const env = { PATH: process.env.PATH, HOME: this.folder, ...variables };
    const [program, ...args] = [...this.place.within, ...command];
    try {
      return (await promisify(execFile)(program, args, { env, timeout: 600_000 })).stdout;
    } catch (error) {
      throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
    }
  }

  async startDsec() {
    const daemon = await startDaemon({ within: this.place.within });
    const access = { DSEC_URL: daemon.url, DSEC_API_KEY: daemon.apiKey };
    const dsec = async (...args) =>
      JSON.parse(await this.#run(access, process.execPath, "dist/cli/main.js", ...args, "--json"));
    // Not by `daemon.stop`, whose client is outside the namespace.
    this.#closers.push(async () => {
      daemon.client.close();
      await dsec("rm", "--all").finally(() => daemon.kill("SIGTERM"));
      rmSync(daemon.folder, { recursive: true, force: true });
    });
    await dsec("image", "import", baseName, this.baseTar, "--env", basePath);
    const env = { ...(await dsec("e2b")), E2B_DOMAIN: "localhost" };
    return { name: "e2b", env, flags: [], daemon, dsec };
  }

  async startDocker() {
    const engine = await startDockerEngine();
    this.#closers.push(() => engine.stop());
    const env = { DOCKER_HOST: engine.host, DOCKER_CONFIG: join(this.folder, "docker") };
    mkdirSync(env.DOCKER_CONFIG);
    const config = JSON.stringify({ cliPluginsExtraDirs: [this.bin] });
    writeFileSync(join(env.DOCKER_CONFIG, "config.json"), config);
    await this.#run(env, "docker", "import", "--change", `ENV ${basePath}`, this.baseTar, baseName);
    // The Engine has no bridge, and the sandboxes on the other side have no network either.
    const overlay = join(this.folder, "no-network.yaml");
    writeFileSync(overlay, "services: { main: { network_mode: none, build: { network: none } } }");
    return { name: "docker", env, flags: ["--extra-docker-compose", overlay] };
  }

  /** Starts `harbor run`. `trials` gives what Harbor has recorded, once it has ended. */
  startJob(side, ...args) {
    const name = `job-${++this.#jobs}`;
    const folder = join(this.folder, name);
    mkdirSync(folder);
    const env = { ...side.env, HARBOR_TELEMETRY: "0", LITELLM_LOCAL_MODEL_COST_MAP: "True" };
    const command = [join(this.bin, "harbor"), "run", "-e", side.name, ...side.flags, ...args];
    const begun = () =>
      readdirSync(folder, { withFileTypes: true }).filter((it) => it.isDirectory());
    const trials = this.#run(env, ...command, "-o", this.folder, "--job-name", name).then(() =>
      begun().map((it) => {
        const result = JSON.parse(read(folder, it.name, "result.json"));
        return {
          task: result.task_name,
          environment: result.config.environment.type,
          exception: result.exception_info,
          rewards: result.verifier_result?.rewards,
          log: read(folder, it.name, "trial.log"),
        };
      }),
    );
    return { trials, hasBegun: () => begun().length > 0 };
  }
}
