/** The OpenAPI document: the routes' own, with what is common to them all and what no route can say. */
import * as OpenApi from "@effect/platform/OpenApi";
import * as OpenApiJsonSchema from "@effect/platform/OpenApiJsonSchema";
import { Outcome } from "../../../core/model.ts";
import { OutputEvent } from "../../../sdk/api/commands.ts";
import { statusByCode } from "../../../sdk/api/problems.ts";
import { api } from "../../../sdk/api/routes.ts";
import { TrajectoryEntry } from "../../../sdk/api/trajectories.ts";

const text = { type: "string" };
const statuses = Object.entries(statusByCode).map(([code, status]) => `${code} ${status}`);

const problemSchema = {
  type: "object",
  required: ["code", "message"],
  properties: {
    code: {
      ...text,
      enum: Object.keys(statusByCode),
      description: `With its status: ${statuses.join(", ")}.`,
    },
    message: text,
    field: { ...text, description: "The field that is wrong." },
    outcome: { ...text, enum: Outcome.literals, description: "How the sandbox ended." },
    createId: { ...text, description: "Of a create that was refused, for /v1/explanations." },
  },
};

const failure = {
  description: "A failure. 429 and 503 come with Retry-After.",
  content: { "application/json": { schema: { $ref: "#/components/schemas/Problem" } } },
};

const inPath = (name: string, schema: object): object => ({
  name,
  in: "path",
  required: true,
  schema,
});

const portOperation = {
  tags: ["ports"],
  description:
    "Passes the request to a port in the sandbox. `path` may hold slashes. Send the key as X-Dsec-Key to keep Authorization for the service. The gateway's own failures carry X-Dsec-Problem.",
  parameters: [inPath("id", text), inPath("port", { type: "integer" }), inPath("path", text)],
  requestBody: { content: { "*/*": {} } },
  responses: { default: { description: "What the service answered." } },
};

const health = {
  get: { security: [], responses: { 200: { description: "It is ready." }, 503: failure } },
};

const metrics = {
  get: {
    tags: ["metrics"],
    description: "For Prometheus. It needs the permission monitor.",
    responses: {
      200: { description: "The metrics.", content: { "text/plain": {} } },
      default: failure,
    },
  },
};

export function openApiDocument(): object {
  const { paths, components, ...rest } = structuredClone(OpenApi.fromApi(api));
  for (const operation of Object.values(paths).flatMap((it) => Object.values(it))) {
    delete operation.responses[400];
    Object.assign(operation, {
      security: undefined,
      responses: { ...operation.responses, default: failure },
    });
  }
  const schemas = { ...components.schemas };
  OpenApiJsonSchema.makeWithDefs(OutputEvent, { defs: schemas });
  OpenApiJsonSchema.makeWithDefs(TrajectoryEntry, { defs: schemas });
  const methods = ["get", "put", "post", "patch", "delete", "head", "options"];
  return {
    ...rest,
    info: { title: "dsec", version: "1" },
    security: [{ apiKey: [] }],
    paths: {
      ...paths,
      "/v1/sandboxes/{id}/ports/{port}/{path}": Object.fromEntries(
        methods.map((it) => [it, portOperation]),
      ),
      "/healthz": health,
      "/metrics": metrics,
    },
    components: {
      securitySchemes: { apiKey: { type: "http", scheme: "bearer" } },
      schemas: {
        ...Object.fromEntries(
          Object.entries(schemas).filter(
            ([name]) => !/^(HttpApiDecodeError|Issue|PropertyKey)$/.test(name),
          ),
        ),
        Problem: problemSchema,
      },
    },
  };
}
