/** The real client, against a server that breaks its answers where a test says. */
import { once } from "node:events";
import { createServer } from "node:http";
import { devNull } from "node:os";
import { buffer } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { s3ClientOf, S3Source } from "../../src/runtime/layers/store/s3-source.ts";
import { digestOf } from "../images/tars.ts";
import { faultOf, MiB, noise } from "./store-suite.ts";

const object = noise(9 * MiB);
const sentBytes = 1000;

// No client is to find the machine's own credentials, or look for them.
for (const name of Object.keys(process.env)) if (/^AWS_/.test(name)) vi.stubEnv(name, undefined);
for (const name of ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]) vi.stubEnv(name, "test");
for (const name of ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]) vi.stubEnv(name, devNull);
vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");

/** `answerTo` gets the count of earlier requests, and gives "whole", "broken" or "from 0". */
async function serve(answerTo) {
  const starts = [];
  const server = createServer((request, response) => {
    const [first, last] = request.headers.range.match(/\d+/g).map(Number);
    const answer = answerTo(starts.push(first) - 1);
    const from = answer === "from 0" ? 0 : first;
    const body = object.subarray(from, from + last + 1 - first);
    const range = `bytes ${from}-${from + body.length - 1}/${object.length}`;
    response.writeHead(206, { "content-length": body.length, "content-range": range });
    if (answer !== "broken") return void response.end(body);
    // A break drops what the client has not yet taken from its buffer.
    response.write(body.subarray(0, sentBytes), () => setTimeout(() => response.destroy(), 30));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const address = { bucket: "layers", prefix: "", region: "us-east-1", endpoint };
  const client = s3ClientOf(address);
  onTestFinished(() => void (client.destroy(), server.close()));
  return { starts, source: new S3Source(address, client) };
}

it("resumes a streamed object from the byte at which an answer broke", async () => {
  const { source, starts } = await serve((at) => ([0, 1, 3].includes(at) ? "broken" : "whole"));
  expect(digestOf(await buffer(source.stream("key")))).toBe(digestOf(object));
  expect(starts).toHaveLength(5);
  expect(starts[3]).toBe(8 * MiB);
  expect(starts.filter((it) => it % MiB !== 0)).not.toEqual([]);
});

it("gives up on a server that breaks every answer", async () => {
  const { source, starts } = await serve(() => "broken");
  expect(await faultOf(buffer(source.stream("key")))).toBe("unreachable");
  expect(starts).toHaveLength(4);
});

it("takes no other range than it asked for, and does not ask again", async () => {
  const { source, starts } = await serve((at) => (at === 0 ? "broken" : "from 0"));
  await expect(source.read("key", 1, MiB)).rejects.toThrow("the server ignores ranges");
  expect(starts).toHaveLength(2);
});
