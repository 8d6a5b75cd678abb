/** What a trace may hold. Anything past these is refused at the line where it shows. */
export const limits = {
  /** Of one line, or of one CSV row that spans lines. Fits the longest use curve as JSON. */
  lineChars: 8 * 2 ** 20,
  columns: 256,
  /** The header must be among this many first lines. */
  headerLines: 100,
  textChars: 4096,
  labels: 64,
  useSteps: 100_000,
  seconds: 3650 * 86_400,
  cpuMilli: 100_000_000,
  gpuMilli: 100_000_000,
  /** Low enough to catch a column of bytes that is taken for MiB. */
  memoryMiB: 64 * 2 ** 20,
  diskMiB: 2 ** 30,
  priority: 1_000_000_000,
  /** Deflate reaches about 1,000 to 1 on one repeated byte; real traces stay under 50. */
  gzipRatio: 300,
  gzipBytesAtAnyRatio: 16 * 2 ** 20,
  /** Rows of a side file, such as usage samples, that is joined in memory. */
  joinedRows: 5_000_000,
  processorsPerJob: 262_144,
  /** Each becomes a row, so a small log can ask for a huge temporary file. */
  processorsPerLog: 100_000_000,
} as const;
