/** Apart from the readers, so that a scenario can be checked without loading them. */
export const formatNames = [
  "agentcgroup",
  "azure-functions",
  "azure-vm",
  "csv",
  "jsonl",
  "native",
  "openb",
  "swf",
] as const;
export type FormatName = (typeof formatNames)[number];
