import { Dsec } from "../sdk/client.ts";
import type { VerifyOptions } from "../sdk/verify.ts";
import { readCallFiles, relayResult } from "./call.ts";
import { define, flag, jsonFlag, refuse, repeated } from "./definition.ts";
import { say } from "./print.ts";
import { readStdin } from "./relay.ts";
import { environmentInputs, listed, processInputs } from "./sandbox-input.ts";
import { networkInputs, networkOf, programInputs, sandboxId } from "./sandbox-input.ts";

const { cpu, memoryMiB, diskMiB, key } = environmentInputs;

const inputs = {
  id: sandboxId,
  workspace: repeated(flag("--workspace", "PATH", "The verifier gets only the changes here.")),
  ignore: listed(flag("--ignore", "PATH", "Drop the changes here. **/NAME is in any folder.")),
  layers: listed(flag("--layer", "NAME", "An image with the hidden tests.")),
  files: repeated(flag("--file", "[PATH=]FILE", "A local file with hidden tests.")),
  ...programInputs,
  ...processInputs,
  backend: flag("--backend", "B", "The sandbox's own by default, as are its limits."),
  ...networkInputs,
  ...{ cpu, memoryMiB, diskMiB, key },
  json: jsonFlag,
};

export const verify = define(inputs, async ({ id, argv, command, stdin, json, ...given }) => {
  const { services, allow, ...options } = given;
  if (options.workspace.length === 0) refuse("give --workspace PATH");
  if (argv.length > 0 === (command !== undefined)) {
    refuse("give one of -- ARGV... and --command TEXT");
  }
  const result = await new Dsec().sandbox(id).verify(command ?? argv, {
    ...options,
    backend: options.backend as VerifyOptions["backend"],
    network: networkOf({ services, allow }),
    files: await readCallFiles(options.files),
    stdin: stdin ? await readStdin() : undefined,
  });
  for (const { path, cause } of json ? [] : result.dropped) {
    // The agent chose the name, and a terminal must not obey it.
    say(`dsec: dropped ${JSON.stringify(path).replace(/\p{Cc}/gu, "?")} (${cause})`);
  }
  if (result.sandbox === null) say(`dsec: ${result.reason}`);
  await relayResult(result, json);
});
