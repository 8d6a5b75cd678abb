/** Runs a schema's own filters and transformations, and puts their failures in plain words. */
import * as Either from "effect/Either";
import * as Option from "effect/Option";
import * as ParseResult from "effect/ParseResult";
import * as Schema from "effect/Schema";
import * as AST from "effect/SchemaAST";
import { quote } from "./problems.ts";
import type { Path } from "./written.ts";

export interface Failure {
  /** Relative to the value that was checked. */
  readonly path: Path;
  readonly cause: string;
}

// Were extra keys ignored, a union could settle on an earlier member and drop them in silence.
const parseOptions: AST.ParseOptions = { errors: "all", onExcessProperty: "error" };

function annotatedMessage(issue: ParseResult.ParseIssue): string | undefined {
  if (!("ast" in issue) || issue._tag === "Missing") return undefined;
  const message = Option.getOrUndefined(AST.getMessageAnnotation(issue.ast))?.(issue);
  const text = typeof message === "object" && "message" in message ? message.message : message;
  return typeof text === "string" ? text : undefined;
}

function describeMismatch({ ast, actual }: ParseResult.Type): string {
  const description = Option.getOrUndefined(AST.getDescriptionAnnotation(ast));
  const expected = description === undefined ? "not a valid value" : `expected ${description}`;
  if (typeof actual === "string") return `${expected}, got ${quote(actual)}`;
  return typeof actual === "number" ? `${expected}, got ${actual}` : expected;
}

function failuresOf(issue: ParseResult.ParseIssue, path: Path): Failure[] {
  const annotated = annotatedMessage(issue);
  if (annotated !== undefined) return [{ path, cause: annotated }];
  switch (issue._tag) {
    case "Pointer": {
      const steps = [issue.path].flat().map((it) => (typeof it === "number" ? it : String(it)));
      return failuresOf(issue.issue, [...path, ...steps]);
    }
    case "Composite":
      return [issue.issues].flat().flatMap((it) => failuresOf(it, path));
    case "Refinement":
    case "Transformation":
      return failuresOf(issue.issue, path);
    case "Type":
      return [{ path, cause: issue.message ?? describeMismatch(issue) }];
    case "Missing":
      return [{ path, cause: issue.message ?? "missing" }];
    case "Unexpected":
      return [{ path, cause: "not allowed here" }];
    case "Forbidden":
      return [{ path, cause: issue.message ?? "could not be checked" }];
  }
}

export function decode<A, I>(
  schema: Schema.Schema<A, I>,
  value: unknown,
): Either.Either<A, Failure[]> {
  const result = ParseResult.decodeUnknownEither(schema, parseOptions)(value);
  return Either.mapLeft(result, (issue) => failuresOf(issue, []));
}

const schemaByAst = new WeakMap<AST.AST, Schema.Schema<unknown>>();

/** The failures of the first check that has any. */
export function runChecks(checks: readonly AST.AST[], value: unknown): Failure[] {
  for (const ast of checks) {
    const schema = schemaByAst.get(ast) ?? Schema.make(ast);
    schemaByAst.set(ast, schema);
    const result = decode(schema, value);
    if (Either.isLeft(result)) return result.left;
  }
  return [];
}
