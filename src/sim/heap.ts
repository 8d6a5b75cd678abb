/** For a process that simulates. By default V8 lets garbage grow to four times the live heap. */
export const heapGrowthFlag = "--heap-growing-percent=20";
