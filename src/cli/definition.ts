/** How a command declares its operands and flags. This loads no library, as scripts wait for it. */

/** A command line that the user must mend. */
export class UsageError extends Error {}

export function refuse(message: string): never {
  throw new UsageError(message);
}

export interface Parameter<T = unknown> {
  /** `--seed` or `SCENARIO`. */
  readonly name: string;
  /** Such as `-i`. */
  readonly alias?: string | undefined;
  /** What a flag takes, if anything. */
  readonly value?: string | undefined;
  readonly isOptional: boolean;
  readonly repeats: boolean;
  readonly description: string;
  /** From each text that was given for it. */
  readonly read: (texts: readonly string[]) => T;
}

export type Parameters = Readonly<Record<string, Parameter>>;
export type Values<P extends Parameters> = { [Key in keyof P]: ReturnType<P[Key]["read"]> };

export interface Definition {
  /** Operands are taken in this order. */
  readonly parameters: Parameters;
  run(values: Record<string, unknown>): Promise<void>;
}

export function define<P extends Parameters>(
  parameters: P,
  run: (values: Values<P>) => Promise<void>,
): Definition {
  return { parameters, run };
}

export function operand(name: string, description: string): Parameter<string> {
  return required(optionalOperand(name, description));
}

export function optionalOperand(name: string, description: string): Parameter<string | undefined> {
  return { name, description, isOptional: true, repeats: false, read: ([text]) => text };
}

export function flag(
  name: string,
  value: string,
  description: string,
): Parameter<string | undefined> {
  return { ...optionalOperand(name, description), value };
}

export function toggle(name: string, description: string, alias?: string): Parameter<boolean> {
  return { ...optionalOperand(name, description), alias, read: (texts) => texts.length > 0 };
}

export function required<T>(parameter: Parameter<T | undefined>): Parameter<T> {
  return { ...(parameter as Parameter<T>), isOptional: false };
}

export function repeated<T>(parameter: Parameter<T | undefined>): Parameter<T[]> {
  const read = (texts: readonly string[]): T[] => texts.map((it) => parameter.read([it])!);
  return { ...parameter, repeats: true, read };
}

/** `parse` gives undefined for text that is not what is `expected`. */
export function parsed<T>(
  parameter: Parameter<string | undefined>,
  expected: string,
  parse: (text: string) => T | undefined,
): Parameter<T | undefined> {
  const read = ([text]: readonly string[]): T | undefined =>
    text === undefined
      ? undefined
      : (parse(text) ?? refuse(`${parameter.name} ${text}: expected ${expected}`));
  return { ...parameter, read };
}

export function wholeBetween(
  parameter: Parameter<string | undefined>,
  least: number,
  most: number,
): Parameter<number | undefined> {
  return parsed(parameter, `a whole number from ${least} to ${most}`, (text) =>
    /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most ? Number(text) : undefined,
  );
}

export const jsonFlag = toggle("--json", "Print one JSON value.");
