/** `DSEC_SLOW=1` adds the tests that repeat others at length, or on another backend. */
import { it } from "vitest";

export const isSlow = Boolean(process.env.DSEC_SLOW);

export const slow = (name, ...rest) => it.skipIf(!isSlow)(`${name} (needs DSEC_SLOW=1)`, ...rest);

/** An `it` that is of the slow tier where another test checks the same by default. */
export const slowIf = (isRepeat) => (isRepeat ? slow : it);
