/** One hosted rollout: the episode comes on stdin, and its result goes to stdout. */
import { readFileSync } from "node:fs";
import { Dsec } from "dsec-ts/sdk";
import { runEpisode } from "./episode.js";

// The platform has set DSEC_URL, and a DSEC_API_KEY that reaches only this rollout's sandboxes.
const dsec = new Dsec();
console.log(JSON.stringify(await runEpisode(dsec, JSON.parse(readFileSync(0, "utf8")))));
