import { asE2bKey } from "../sdk/api/e2b.ts";
import { settingsOfAll } from "../sdk/settings.ts";
import { define, jsonFlag, refuse } from "./definition.ts";
import { printJson, printLines } from "./print.ts";

export const e2b = define({ json: jsonFlag }, ({ json }) => {
  const [{ urls, apiKey }] = settingsOfAll({});
  if (apiKey === undefined) refuse("there is no API key; start dsec up, or set DSEC_API_KEY");
  const { origin } = urls[0]!;
  const variables = { E2B_API_URL: origin, E2B_SANDBOX_URL: origin, E2B_API_KEY: asE2bKey(apiKey) };
  const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
  if (json) printJson(variables);
  else printLines(Object.entries(variables).map(([name, it]) => `export ${name}=${quoted(it)}`));
  return Promise.resolve();
});
