import { describe, expect, it } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { formatBlock, parseBlock } from "../../src/runtime/network/blocks.ts";
import { parseEntry } from "../../src/runtime/network/entries.ts";
import { checkRules, policyOf } from "../../src/runtime/network/rules.ts";
import { maxLearnt, Seat } from "../../src/runtime/network/service/seat.ts";
import { freeLink } from "../../src/runtime/network/service/uplink.ts";
import { tempFile } from "../sim/run.ts";

const settingsOf = (network) =>
  loadConfig(LiveConfig, { file: tempFile("dsec.yaml", JSON.stringify({ network })) }).value
    .network;

const settings = () =>
  settingsOf({
    services: {
      pypi: ["mirror.example.org:443"],
      go: ["*.example.org:400-500"],
      apt: ["mirror.example.org:80"],
    },
    forbidden: ["10.1.0.0/16"],
  });

describe("an entry", () => {
  it.each([
    ["Example.ORG.", "tcp example.org 1-65535"],
    [" HTTPS://example.org/ ", "tcp example.org 443-443"],
    ["http://example.org:8080", "tcp example.org 8080-8080"],
    ["*.bücher.example:1-9", "tcp *.xn--bcher-kva.example 1-9"],
    ["udp://192.0.2.0/24:123", "udp 192.0.2.0/24 123-123"],
    ["http://192.0.2.7/", "tcp 192.0.2.7 80-80"],
    ["*:443", "tcp * 443-443"],
    ["sb-1-2-3:80", "tcp sb-1-2-3 80-80"],
  ])("%j means %s", (text, meaning) => {
    const { protocol, pattern, id, block, from, to } = parseEntry(text);
    expect(`${protocol} ${pattern ?? id ?? formatBlock(block)} ${from}-${to}`).toBe(meaning);
  });

  it.each([
    ["https://example.org/simple/", "to open the whole host, write https://example.org"],
    ["https://me:secret@example.org", '"https://...@example.org": a rule holds no user'],
    ["ftp://example.org", "ftp:// is not known"],
    ["example.org:0", "port from 1 to 65535"],
    ["example.org:90-80", "rising range"],
    ["udp://192.0.2.1:53", "allow the domains instead"],
    ["192.0.2.7/24", "write 192.0.2.0/24 for the block"],
    ["192.0.2.256", "expected an IPv4 address"],
    ["010.0.0.1", "expected an IPv4 address"],
    ["0x7f.1", "expected a domain"],
    ["a.example.org, b.example.org", "expected a domain"],
    ["example.org\n}", "expected a domain"],
    ["a..example.org", "expected a domain"],
    ["a*.example.org", "a * stands alone or first"],
    ["[2001:db8::1]:80", "no IPv6"],
    ["2001:db8::/32", "no IPv6"],
    ["localhost:80", "the sandbox itself"],
    ["127.0.0.1", "own loopback"],
    ["198.18.0.1:7420", "gateway: true"],
    ["198.19.0.4", "name one by its id"],
    ["10.1.2.0/24", "10.1.0.0/16 is closed by network.forbidden"],
    ["pypi", "services: { pypi: true }"],
  ])("%j is refused with its cause", (text, cause) => {
    const check = () => checkRules({ allow: ["example.org", text] }, settings());
    expect(check).toThrow(/^network\.allow\[1\]: /);
    expect(check).toThrow(cause);
  });
});

describe("a service", () => {
  it.each([
    [{ services: { PyPI: true } }, "did you mean pypi?"],
    [{ services: { constructor: true } }, 'no service "constructor"'],
    [{ services: { npm: true } }, 'network: { services: { npm: ["mirror.example.org:443"] } }'],
    [{ services: { npm: false }, allow: ["*"] }, 'no service "npm"'],
    [{ services: { pypi: true, go: false } }, "shares mirror.example.org:443 with go"],
  ])("in %j is refused", (rules, cause) => {
    expect(() => checkRules(rules, settings())).toThrow(cause);
  });

  it("may be closed beside another on the same host, or where nothing could open it", () => {
    const policy = policyOf({ services: { pypi: true, apt: false, npm: false } }, settings());
    expect(policy).toMatchObject({ open: [{ from: 443 }], closed: [{ from: 80 }] });
  });
});

it.each([
  [{ services: { gateway: ["example.org"] } }, "built in"],
  [{ services: { pypi: ["https://example.org/simple"] } }, "cannot tell paths apart"],
  [{ resolvers: ["dns.example.org"] }, "expected an address"],
  [{ forbidden: ["10.0.0.1/8"] }, "write 10.0.0.0/8"],
  [{ pool: "198.18.0.0/24" }, "taken by the sandboxes' router"],
  [{ pool: "198.18.200.0/24" }, "pool and uplinks overlap"],
])("refuses the settings %j", (network, cause) => {
  expect(() => settingsOf(network)).toThrow(cause);
});

it("gives the uplink a block to which the host has no route", () => {
  const range = parseBlock("198.18.128.0/28");
  const free = (...routes) => freeLink(range, routes.map(parseBlock), "00000001");
  expect(free("128.0.0.0/1")).toEqual(parseBlock("198.18.128.8/29"));
  expect(free("198.18.128.9")).toEqual(parseBlock("198.18.128.0/29"));
  expect(free("198.18.0.0/15")).toBeNull();
});

it("closes the addresses that a sandbox resolved longest ago", () => {
  const around = { host: [], forbidden: [] };
  const seat = new Seat({ id: "sb-1-1-1" }, "198.19.0.1");
  seat.access = seat.accessUnder(policyOf({ allow: ["*"] }, settings()), around);
  const learn = (name, address) => (seat.access = seat.accessWith(name, [address], around));
  learn("again", "192.0.2.1");
  learn("once", "192.0.2.2");
  learn("again", "192.0.2.1");
  for (let count = 1; count < maxLearnt; count++) learn(`n${count}`, "192.0.2.3");
  const { elements } = seat.shareOf(seat.access, () => undefined);
  expect([...elements].join().match(/192\.0\.2\.\d/g)).toEqual(["192.0.2.1", "192.0.2.3"]);
});
