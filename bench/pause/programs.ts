/** What the paused containers run. Each builds a heap, and then answers every line with its digest. */

/** Python's standard library is their data. */
export const library = "/usr/lib/python3.11";

const answerInPython = `
for line in sys.stdin: print(digest(), flush=True)`;

const syntaxTrees = `
import ast, glob, sys
trees = [ast.parse(open(it, "rb").read()) for it in sorted(glob.glob("${library}/*.py"))[:70]]
def digest():
    total = 0
    for tree in trees:
        for node in ast.walk(tree):
            total = hash((total, type(node).__name__, getattr(node, "id", 0), getattr(node, "lineno", 0)))
    return total`;

const noise = `
import os, sys, zlib
block = os.urandom(100 << 20)
def digest(): return zlib.crc32(block)`;

const searchIndex = `
const fs = require("fs");
const lines = [], index = new Map();
for (const file of fs.readdirSync("${library}", { recursive: true }).sort()) {
  if (!file.endsWith(".py")) continue;
  fs.readFileSync("${library}/" + file, "utf8").split("\\n").forEach((text, number) => {
    const line = { file, number, text };
    lines.push(line);
    for (const { 0: word, index: column } of text.matchAll(/\\w+/g)) {
      if (!index.has(word)) index.set(word, []);
      index.get(word).push({ line, column });
    }
  });
}
process.stdin.on("data", () => {
  let total = 0;
  const add = (number) => (total = (Math.imul(total, 31) + number) | 0);
  for (const { text } of lines) for (let at = 0; at < text.length; at++) add(text.charCodeAt(at));
  for (const uses of index.values()) for (const { line, column } of uses) add(line.number + column);
  console.log(total);
});`;

export const programs = {
  "Python, with syntax trees": ["/usr/bin/python3", "-c", syntaxTrees + answerInPython],
  "Node, with a search index": ["/usr/bin/node", "-e", searchIndex],
  "Python, with random bytes": ["/usr/bin/python3", "-c", noise + answerInPython],
};
