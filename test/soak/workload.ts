/** Rollouts whose steps show how often each has run, from more workers than the quota has room for. */
import { setTimeout as sleep } from "node:timers/promises";
import { quota } from "./world.ts";

export const small = { image: "busybox", memoryMiB: 32, diskMiB: 16 };

const resultOf = ({ stdout, outcome, exitCode }) => ({ stdout, outcome, exitCode });

export function runStep(history, client, id, step, seconds = 0) {
  const command = `echo ${step} >> /steps; sleep ${seconds}; cat /steps`;
  return history.record("step", { id, step }, async () =>
    resultOf(await client.sandbox(id).run(command, { key: `step-${step}` })),
  );
}

export function create(history, client, key, count = 1) {
  return history.record("create", { key }, async () => {
    const made = await client.createMany(count, { ...small, key, job: "soak", labels: { key } });
    return { ids: made.map(({ id }) => id) };
  });
}

export function remove(history, client, id) {
  return history.record("remove", { id }, () =>
    client
      .sandbox(id)
      .remove()
      .then(() => ({})),
  );
}

export class Workload {
  isStopping = false;
  /** For a burst. */
  isHurried = false;
  #workers;

  constructor(world, history, randomOf) {
    this.history = history;
    this.#workers = Array.from({ length: quota - 2 }, async (_, worker) => {
      // Each starts at either gateway.
      const clients = [0, 1].map(() => world.clientOf(world.gateways, { apiKey: world.secret }));
      const random = randomOf(worker);
      for (let turn = 0; !this.isStopping; turn++) {
        await this.#episode(clients, `w${worker}-${turn}`, random);
      }
    });
  }

  async stop() {
    this.isStopping = true;
    await Promise.all(this.#workers);
  }

  async #episode([client, other], key, random) {
    const { history } = this;
    const think = () => sleep(this.isHurried || this.isStopping ? 0 : random() * 1500);
    // Some requests are also sent by a second client at the same moment.
    const send = async (request) =>
      (await Promise.all(random() < 0.25 ? [client, other].map(request) : [request(client)]))[0];
    await think();
    if (random() < 0.15) {
      const call = {
        ...small,
        key,
        job: "soak",
        command: "sleep 0.2; cat /proc/sys/kernel/random/uuid",
      };
      return send((it) =>
        history.record("call", { key }, async () => {
          const result = await it.call(call);
          return { id: result.id, ...resultOf(result) };
        }),
      );
    }
    const count = random() < 0.3 ? 2 : 1;
    const { ids = [] } = await send((it) => create(history, it, key, count));
    const steps = this.isHurried ? 1 : 1 + Math.floor(random() * 5);
    for (const id of ids) {
      for (let step = 1; step <= steps; step++) {
        const seconds = random() < 0.3 ? 1 : 0;
        const { exitCode } = await send((it) => runStep(history, it, id, step, seconds));
        if (exitCode !== 0) break;
        await think();
      }
      await remove(history, client, id);
    }
  }
}
