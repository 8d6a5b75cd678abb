/** A configuration is written by a person. Anything past these limits is a mistake, or data. */

export const maxFileBytes = 1024 * 1024;

/** Maps and lists inside one another, with aliases expanded. */
export const maxNestingDepth = 32;

/** Scalars, maps and lists in one file, flag or object, with aliases expanded. */
export const maxValueCount = 100_000;

export const maxReportedProblems = 10;
