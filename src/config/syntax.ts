/** Text to one YAML document, or a message about its first syntax error. */
import { Composer, type CST, type Document, type ErrorCode, isScalar, Lexer } from "yaml";
import { LineCounter, Parser, type ParsedNode, visit, type YAMLError } from "yaml";
import { maxNestingDepth, maxValueCount } from "./limits.ts";
import { expandTabIndent, hasTabIndent, tidyTypography } from "./typography.ts";
import { type Origin, refuse, tooDeep, tooManyValues } from "./written.ts";

export interface Syntax {
  /** Null if the text holds only comments. */
  readonly root: ParsedNode | null;
  readonly originAt: (offset: number) => Origin;
}

interface Attempt extends Syntax {
  readonly fault?: { readonly offset: number; readonly cause: string };
}

const tabWidths = [2, 4, 8];
// A key, its colon, the spaces and a value come to about six lexemes.
const maxLexemeCount = 8 * maxValueCount;

const tabCause = "a tab in the indentation; indent with spaces";
const keyCause = 'expected "key: value", with a space after the colon, in line with the keys above';
const causeByCode: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: tabCause,
  MULTILINE_IMPLICIT_KEY: keyCause,
  BLOCK_AS_IMPLICIT_KEY:
    'the next line is indented too far, or this value holds ": " and needs quotes',
  BAD_DQ_ESCAPE: "a backslash in double quotes starts an escape; use single quotes",
  TAG_RESOLVE_FAILED: 'tags are not supported; put a value that starts with "!" in quotes',
};

function causeOf({ code, message }: YAMLError): string {
  if (message.startsWith("Implicit map keys")) return keyCause;
  if (message.startsWith("All mapping items")) return "this key is not in line with those above";
  return causeByCode[code] ?? `not valid YAML: ${message.slice(0, 120)}`;
}

/** Drives the parser lexeme by lexeme, so that a limit stops it before it builds a huge tree. */
function tokenise(text: string, lines: LineCounter, originAt: Syntax["originAt"]): CST.Token[] {
  const parser = new Parser(lines.addNewLine);
  const tokens: CST.Token[] = [];
  let lexemeCount = 0;
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    if (tokens.at(-1)?.type === "error") break;
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > maxNestingDepth + 2) refuse(originAt(parser.offset).label, tooDeep);
    if (++lexemeCount > maxLexemeCount) refuse(originAt(parser.offset).label, tooManyValues);
  }
  return [...tokens, ...parser.end()];
}

function isEmpty({ contents }: Document.Parsed): boolean {
  return contents === null || (isScalar(contents) && contents.range[0] === contents.range[1]);
}

function attempt(text: string, origin: Origin): Attempt {
  const lines = new LineCounter();
  const originAt = (offset: number): Origin =>
    origin.kind === "file"
      ? { ...origin, label: `${origin.label}:${lines.linePos(offset).line}` }
      : origin;
  // The library's check for repeated keys is quadratic, and knows nothing of spellings.
  const composer = new Composer({ schema: "core", resolveKnownTags: false, uniqueKeys: false });
  let root: ParsedNode | null = null;
  for (const document of composer.compose(tokenise(text, lines, originAt), true, text.length)) {
    const error =
      document.errors[0] ?? document.warnings.find((it) => it.code === "TAG_RESOLVE_FAILED");
    if (error !== undefined) {
      const offset = unclosedQuoteStart(document, error) ?? error.pos[0];
      return { root, originAt, fault: { offset, cause: causeOf(error) } };
    }
    if (isEmpty(document)) continue;
    if (root !== null) {
      const cause = 'a second document starts here; remove the "---" or split the file';
      return { root, originAt, fault: { offset: document.range[0], cause } };
    }
    root = document.contents;
  }
  return { root, originAt };
}

/** The library reports an unclosed quote where it gave up, which can be the end of the file. */
function unclosedQuoteStart(document: Document.Parsed, error: YAMLError): number | undefined {
  if (!error.message.includes("quote")) return undefined;
  let start: number | undefined;
  visit(document, {
    Scalar(_, { range }) {
      if (range?.[1] === error.pos[0]) start ??= range[0];
    },
  });
  return start;
}

/** YAML forbids tabs, but their meaning is plain if each width that parses gives the same tree. */
function attemptWithTabs(text: string, origin: Origin): Attempt | undefined {
  const readings = tabWidths
    .map((width) => attempt(expandTabIndent(text, width), origin))
    .filter((it) => it.fault === undefined);
  const trees = new Set(readings.map((it) => JSON.stringify(it.root)));
  return trees.size === 1 ? readings[0] : undefined;
}

export function parseSyntax(text: string, origin: Origin): Syntax {
  const tidy = tidyTypography(text);
  const first = attempt(tidy, origin);
  if (first.fault === undefined) return first;
  const retried = hasTabIndent(tidy) ? attemptWithTabs(tidy, origin) : undefined;
  return retried ?? refuse(first.originAt(first.fault.offset).label, first.fault.cause);
}
