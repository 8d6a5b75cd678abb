/** Every size that the API bounds. Plain numbers, so that clients need not load the schemas. */
const KiB = 1024;
const MiB = 1024 * KiB;

export const limits = {
  jsonBodyBytes: 16 * MiB,
  /** One write to a running command, and the `stdin` that comes with a request. */
  stdinChunkBytes: MiB,
  inlineStdinBytes: 8 * MiB,
  /** Linux refuses a longer argument, and the command's wrapper needs some of its 128 KiB. */
  argumentBytes: 120 * KiB,
  /** A command's arguments and environment together. */
  launchBytes: 512 * KiB,
  /** The variables of one image, sandbox or command. The journal holds a copy for each sandbox. */
  envBytes: 128 * KiB,
  pathBytes: 4095,
  nameLength: 255,
  labels: 64,
  envVariables: 1024,
  sandboxesPerCreate: 500,
  sandboxesPerPage: 1000,
  /** What is kept of each of a command's two streams. */
  defaultOutputBytes: MiB,
  outputBytes: 16 * MiB,
  /** Commands, transfers and port connections at once in one sandbox. */
  commandsAtOnce: 256,
  callFiles: 1000,
  /** A list of a folder: about 100,000 entries. */
  listBytes: 16 * MiB,
  listDepth: 256,
  imageLayers: 128,
  /** The EROFS layers of one image, after merging, and those of one sandbox. */
  imageStack: 8,
  sandboxStack: 16,
  /** Each snapshot adds a tar to those of its sandbox. */
  snapshotLayers: 1024,
  excludedPaths: 1024,
  /** What a trajectory keeps of requests, stdin and uploads: in all, and of one upload. */
  trajectoryBytes: 128 * MiB,
  trajectoryUploadBytes: 16 * MiB,
  eventsOfOneKind: 1000,
  /** A rollout's result names no more. */
  sandboxesOfRollout: 10_000,
  rolloutsPerPage: 1000,
  /** What a sandbox may have changed in the workspace that is verified. */
  workspaceNames: 500_000,
  workspaceDepth: 256,
  workspacePathBytes: 3072,
  droppedPaths: 100,
  protectedPaths: 256,
  /** Valid keys, and projects that have been set, in one top-level project and all below it. */
  keysPerTree: 10_000,
  projectsPerTree: 1000,
  auditEntriesPerPage: 1000,
  networkRules: 256,
  /** A policy module, with all that it imports by path. */
  policyModuleFiles: 256,
  policyModuleBytes: 2 * MiB,
  diskBytes: 256 * 1024 * MiB,
  layerBytes: 64 * 1024 * MiB,
  archiveEntries: 5_000_000,
} as const;

export const defaultPort = 7420;
export const defaultUrl = `http://127.0.0.1:${defaultPort}`;

/** A quiet stream of output carries a heartbeat this often. */
export const heartbeatMs = 5000;
