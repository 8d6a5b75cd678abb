import { Dsec } from "../sdk/client.ts";
import { define, flag } from "./definition.ts";
import { networkInputs, networkOf, sandboxId } from "./sandbox-input.ts";

const key = flag("--key", "K", "A repeat with the same key changes nothing.");

export const network = define(
  { id: sandboxId, ...networkInputs, key },
  async ({ id, key, ...rules }) => {
    await new Dsec().sandbox(id).setNetwork(networkOf(rules) ?? {}, { key });
  },
);
