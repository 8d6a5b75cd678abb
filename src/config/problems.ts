/** The wording of messages, and the list that gathers them. */
import { InputError } from "../core/errors.ts";
import { maxReportedProblems } from "./limits.ts";
import type { Origin, Path, Written } from "./written.ts";

const maxListedNames = 30;
const maxShownLength = 60;

function cut(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength)}...` : text;
}

/** One line of bounded length, whatever the user wrote. */
export function shorten(text: string, maxLength = maxShownLength): string {
  return cut(text, maxLength).replace(/\p{Cc}/gu, " ");
}

/** Control characters show as escapes, since they may be the very cause. */
export function quote(text: string): string {
  return JSON.stringify(cut(text, maxShownLength));
}

/** In the form that `--set` reads. */
export function formatPath(path: Path): string {
  const steps = path.map((step, index) => {
    if (typeof step === "number") return `[${step}]`;
    return (index > 0 ? "." : "") + (/^[^\s.[\]="':]+$/.test(step) ? shorten(step) : quote(step));
  });
  return steps.join("");
}

/** `a, b or c`. */
export function listOf(names: readonly string[], conjunction: "and" | "or"): string {
  const shown = [...new Set(names)];
  if (shown.length > maxListedNames) {
    shown.splice(maxListedNames, Infinity, `${shown.length - maxListedNames} more`);
  }
  const last = shown.pop() ?? "";
  return shown.length === 0 ? last : `${shown.join(", ")} ${conjunction} ${last}`;
}

/** Completes "got ...". */
export function describeWritten(written: Written): string {
  if (written.kind === "opaque") return `a JavaScript ${typeof written.value}`;
  if (written.kind !== "scalar") return `a ${written.kind}`;
  if (written.value === null) return "nothing";
  return typeof written.value === "string" ? quote(written.text) : shorten(written.text);
}

export class Problems {
  private readonly lines: string[] = [];

  get count(): number {
    return this.lines.length;
  }

  /** Throws once the list is full: the rest of a hopeless file is not worth reading. */
  add(origin: Origin, path: Path, cause: string): void {
    const isFull = this.count === maxReportedProblems;
    const subject = path.length > 0 ? `${formatPath(path)}: ` : "";
    this.lines.push(isFull ? "(and more)" : `${origin.label}: ${subject}${cause}`);
    if (isFull) throw this.toError();
  }

  toError(): InputError {
    return new InputError({ message: this.lines.join("\n") });
  }
}
