/** The forms in which a schema lets a value be written, read off its syntax tree. */
import * as Option from "effect/Option";
import * as AST from "effect/SchemaAST";
import { writtenDefaultId } from "../core/fields.ts";
import { foldName } from "./suggest.ts";

interface Common {
  /** The filters and transformations around this form, innermost first. */
  readonly checks: readonly AST.AST[];
  /** Completes "expected ...". */
  readonly expected: string;
}

export interface Field {
  readonly name: string;
  readonly ast: AST.AST;
  readonly isRequired: boolean;
  /** As given to `withDefault`. */
  readonly writtenDefault: unknown;
}

export interface MapForm extends Common {
  readonly kind: "map";
  readonly fields: readonly Field[];
  /** Present if users choose keys of their own. */
  readonly record: AST.IndexSignature | undefined;
}

export interface ListForm extends Common {
  readonly kind: "list";
  readonly tuple: AST.TupleType;
}

export interface LiteralForm extends Common {
  readonly kind: "literal";
  readonly literal: AST.LiteralValue;
}

export interface OtherForm extends Common {
  readonly kind: "string" | "number" | "boolean" | "any";
}

export type Form = MapForm | ListForm | LiteralForm | OtherForm;

function literalForm(literal: AST.LiteralValue): LiteralForm {
  return { kind: "literal", literal, checks: [], expected: String(literal) };
}

/** A struct with defaults is a transformation, whose target side holds the fields' annotations. */
function mapForm(written: AST.TypeLiteral, decoded: AST.AST): MapForm {
  const annotated = AST.isTypeLiteral(decoded) ? decoded.propertySignatures : [];
  const fields = written.propertySignatures.map(({ name, type, isOptional }) => ({
    name: String(name),
    ast: type,
    isRequired: !isOptional && !(AST.isUnion(type) && type.types.some(AST.isUndefinedKeyword)),
    writtenDefault: annotated.find((it) => it.name === name)?.annotations[writtenDefaultId],
  }));
  return { kind: "map", fields, record: written.indexSignatures[0], checks: [], expected: "a map" };
}

function unionForms(union: AST.Union): Form[] {
  const forms = union.types.flatMap((it) => formsOf(it));
  const expected = Option.getOrUndefined(AST.getDescriptionAnnotation(union));
  const isQuantity = forms.every((it) => it.kind === "string" || it.kind === "number");
  return expected !== undefined && isQuantity ? forms.map((it) => ({ ...it, expected })) : forms;
}

function readForms(ast: AST.AST): readonly Form[] {
  switch (ast._tag) {
    case "Transformation":
    case "Refinement":
      if (AST.isTransformation(ast) && AST.isTypeLiteralTransformation(ast.transformation)) {
        if (AST.isTypeLiteral(ast.from)) return [mapForm(ast.from, ast.to)];
      }
      return formsOf(ast.from).map((it) => ({ ...it, checks: [...it.checks, ast] }));
    case "Suspend":
      return formsOf(ast.f());
    case "Union":
      return unionForms(ast);
    case "TypeLiteral":
      return [mapForm(ast, ast)];
    case "TupleType":
      return [{ kind: "list", tuple: ast, checks: [], expected: "a list" }];
    case "Literal":
      return [literalForm(ast.literal)];
    case "Enums":
      return ast.enums.map(([, value]) => literalForm(value));
    case "StringKeyword":
      return [{ kind: "string", checks: [], expected: "text" }];
    case "TemplateLiteral":
      return [{ kind: "string", checks: [ast], expected: "text" }];
    case "NumberKeyword":
      return [{ kind: "number", checks: [], expected: "a number" }];
    case "BooleanKeyword":
      return [{ kind: "boolean", checks: [], expected: "true or false" }];
    case "UndefinedKeyword":
    case "VoidKeyword":
    case "NeverKeyword":
      return [];
    default: {
      const expected = Option.getOrElse(AST.getDescriptionAnnotation(ast), () => "an object");
      return [{ kind: "any", checks: [ast], expected }];
    }
  }
}

const formsByAst = new WeakMap<AST.AST, readonly Form[]>();

/** One level only, so that a recursive schema unfolds no further than the value does. */
export function formsOf(ast: AST.AST): readonly Form[] {
  const forms = formsByAst.get(ast) ?? readForms(ast);
  formsByAst.set(ast, forms);
  return forms;
}

export function fieldOf({ fields }: MapForm, key: string): Field | undefined {
  const exact = fields.find((it) => it.name === key);
  if (exact !== undefined || fields.length === 0) return exact;
  const folded = foldName(key);
  return fields.find((it) => foldName(it.name) === folded);
}

/** The values of a map's field, if it takes nothing but literals. */
export function tagsOf(form: MapForm, key: string): string[] {
  const field = form.fields.find((it) => it.name === key);
  const forms = field === undefined ? [] : formsOf(field.ast);
  return forms.every((it) => it.kind === "literal") ? forms.map((it) => it.expected) : [];
}

/** The names that stand for `{ name: ... }`. */
export function shorthandNames(forms: readonly Form[]): string[] {
  return forms.flatMap((it) => (it.kind === "map" ? tagsOf(it, "name") : []));
}

export function itemAst(tuple: AST.TupleType, index: number, length: number): AST.AST {
  const fromEnd = length - index;
  const rest = fromEnd < tuple.rest.length ? tuple.rest.at(-fromEnd) : tuple.rest[0];
  return (tuple.elements[index] ?? rest)?.type ?? AST.neverKeyword;
}
