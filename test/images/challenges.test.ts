import { describe, expect, it } from "vitest";
import { authorize } from "../../src/sdk/images/registry-auth.ts";
import { streamOf } from "./tars.ts";

/** What the token server is asked, for a challenge with these parameters before its realm. */
async function questionFor(parameters, credentials?) {
  const questions = [];
  const send = (question) => {
    questions.push(question);
    return { status: 200, body: () => streamOf(Buffer.from('{"token":"t"}')) };
  };
  const header = `Negotiate a.b/c==, Bearer ${parameters}, realm="https://tokens.invalid/"`;
  expect(await authorize({ send }, header, "app", credentials)).toBe("Bearer t");
  return questions[0];
}

describe("a Bearer challenge", () => {
  const scopes = ["repository:app:pull", "repository:base:pull"];
  const several = `scope="${scopes.join(" ")}"`;

  it("has each of its scopes asked for apart in a GET", async () => {
    expect((await questionFor(several)).url.searchParams.getAll("scope")).toEqual(scopes);
  });

  it("has its scopes asked for as one list in a POST", async () => {
    const { form } = await questionFor(several, { username: "<token>", password: "r" });
    expect(form.getAll("scope")).toEqual([scopes.join(" ")]);
  });

  it("may have parameters with any token for a name", async () => {
    const { url } = await questionFor('x.y+z="1", SERVICE = a');
    expect(url.searchParams.get("service")).toBe("a");
  });
});
