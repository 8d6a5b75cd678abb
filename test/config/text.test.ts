import { expect, test } from "vitest";
import { decodeText } from "../../src/config/text.ts";

const text = "project: “Café” – 5 €\n";

test.each([
  ["UTF-8", Buffer.from(text)],
  ["UTF-8 with a mark", Buffer.from(`\uFEFF${text}`)],
  ["UTF-8 with two marks", Buffer.from(`\uFEFF\uFEFF${text}`)],
  ["UTF-16LE", Buffer.from(`\uFEFF${text}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\uFEFF${text}`, "utf16le").swap16()],
  ["UTF-16LE without a mark", Buffer.from(text, "utf16le")],
  ["UTF-16BE without a mark", Buffer.from(text, "utf16le").swap16()],
  ["Windows-1252", Buffer.from("project: \x93Caf\xe9\x94 \x96 5 \x80\n", "latin1")],
])("reads %s", (_, bytes) => {
  expect(decodeText(bytes)).toBe(text);
});

test("reads no bytes as no text", () => {
  expect(decodeText(new Uint8Array())).toBe("");
});
