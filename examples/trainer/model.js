/** Stands in for your model. The same task and transcript always give the same action. */

export function taskAt(index) {
  return { index, start: (index * 7) % 10, goal: 50 + index };
}

/** Shell text, or null when it is done. No action could be repeated without harm. */
export function nextAction({ index, goal }, transcript) {
  const add = (amount) => `echo ${amount} >>ledger; cat ledger`;
  if (transcript.length === 0) return add(1);
  const entries = transcript.at(-1).observation.trim().split("\n");
  const missing = entries.reduce((rest, entry) => rest - Number(entry), goal);
  // A slow tool, so that there is time to kill the trainer.
  if (transcript.length === 1) return `${add(Math.floor(missing / 2))}; sleep 3`;
  if (transcript.length > 2) return null;
  // Like any model, it sometimes miscounts, and sometimes floods its output.
  if (index % 5 === 3) return add(missing + 1);
  return index % 7 === 5 ? `${add(missing)}; printf %9999s >&2` : add(missing);
}
