/** What each route answers when one project aims it at what another has. */
import { once } from "node:events";
import { connect } from "node:net";
import { importBusybox } from "../live/rig.ts";
import { small } from "./rig.ts";

export const owner = "org/a";
export const strangers = { parent: "org", child: "org/a/x", sibling: "org/b", lookalike: "org/ab" };
/** All that a project can have without the cluster's own. */
export const allOfProject = ["read", "run", "images", "delegate", "audit"];

const [hidden, own, refused] = [404, 200, 403];
/** A parent governs its children's keys and quotas, and reads their audit log. */
const unlessParent = (status, forParent) => (who) => (who === "parent" ? forParent : status);

/**
 * By operation: the status that a stranger gets, then the body and the query. `own` acts on the
 * stranger's own project. Those that remove something come last, as the owner sends each one too.
 */
export function casesFor({ digest }) {
  const file = [hidden, undefined, "?path=/mark"];
  const command = { ...small, image: "private", command: "true" };
  return {
    "sandboxes.create": [hidden, { ...small, image: "private", key: "same" }],
    "sandboxes.call": [hidden, command],
    "sandboxes.findCreate": [hidden],
    "sandboxes.list": [own, undefined, "?ended=true"],
    "sandboxes.history": [own],
    "sandboxes.inspect": [hidden],
    "sandboxes.pause": [hidden],
    "sandboxes.resume": [hidden],
    "sandboxes.setTtl": [hidden, { ttlMs: 0 }],
    "sandboxes.setNetwork": [hidden, {}],
    "sandboxes.snapshot": [hidden, { name: "taken" }],
    "sandboxes.verify": [hidden, { command: "true", workspace: ["/work"] }],
    "commands.run": [hidden, { command: "echo > /mark" }],
    "commands.list": [hidden],
    "commands.wait": [hidden],
    "commands.output": [hidden],
    "commands.write": [hidden, "x"],
    "commands.resize": [hidden, { cols: 1, rows: 1 }],
    "commands.kill": [hidden, {}],
    "files.read": file,
    "files.pack": file,
    "files.list": [hidden, undefined, "?path=/"],
    "files.change": [hidden, { action: "make-folder", path: "/made" }],
    "files.write": [hidden, "x", "?path=/mark"],
    "files.unpack": [hidden, "", "?path=/tmp"],
    "screens.capture": [hidden],
    "screens.send": [hidden, { actions: [{ type: "click" }] }],
    "trajectories.read": [hidden],
    ports: [hidden],
    "explanations.explain": [hidden],
    "explanations.listWaiting": [refused, undefined, `?project=${owner}`],
    "images.list": [own],
    "images.inspect": [hidden],
    "images.check": [hidden],
    "images.put": [400, { layers: [digest] }],
    "images.inspectLayer": [hidden],
    // They name nothing, and take only bytes.
    "images.addLayer": [400, "no tar"],
    "images.addDisk": [400, ""],
    "jobs.list": [own],
    "jobs.inspect": [hidden],
    "jobs.pause": [hidden],
    "jobs.resume": [hidden],
    "jobs.listRollouts": [own],
    "jobs.waitForRollout": [hidden],
    "jobs.cancelRollout": [hidden],
    "jobs.renew": [409, { holder: "trainer" }],
    "jobs.lease": [own, { holder: "another" }],
    "jobs.startRollout": [hidden, command],
    "keys.self": [own],
    "keys.list": [own],
    "keys.create": [unlessParent(refused, 201), { project: owner }],
    "projects.list": [own],
    "projects.set": [unlessParent(refused, 200), { sandboxes: 100 }],
    "projects.remove": [unlessParent(refused, 409)],
    "audit.list": [own],
    "overview.get": [own],
    "keys.revoke": [unlessParent(hidden, 204)],
    "sandboxes.remove": [hidden],
    "sandboxes.removeMany": [own, undefined, "?all=true"],
    "jobs.remove": [own],
    "images.remove": [hidden],
  };
}

/** Gives the owner one of everything. */
export async function furnish(dsec) {
  const [{ digest }] = (await importBusybox(dsec, "private")).layers;
  const box = await dsec.create({ ...small, image: "private", job: "ours", key: "same" });
  await box.files.write("/mark", "classified");
  const head = "while read -r line && [ ${#line} -gt 1 ]; do :; done";
  await box.files.write("/echo", `#!/bin/sh\n${head}; printf 'HTTP/1.1 101 Go\\r\\n\\r\\n'; cat`, {
    mode: 0o755,
  });
  const listening = (port) => `until netstat -tln | grep -q :${port}; do sleep 0.02; done`;
  const serve = `httpd -p 80 -h /; nc -ll -p 81 -e /echo & ${listening(80)}; ${listening(81)}`;
  const { id: command } = await box.run(`cat /mark; ${serve}`);
  const rollout = await dsec
    .job("ours")
    .startRollout("first", "true", { ...small, image: "private" });
  await rollout.wait();
  const spare = await dsec.keys.create(owner, { name: "classified" });
  const names = { key: "same", name: "private", job: "ours", rollout: "first", project: owner };
  return { box, spare, values: { ...names, id: box.id, command, digest, port: 80, path: "mark" } };
}

/** Every operation of the OpenAPI document that takes a key. */
export async function operationsAt(url) {
  const { paths } = await (await fetch(`${url}/openapi.json`)).json();
  return Object.entries(paths).flatMap(([template, methods]) =>
    Object.entries(methods)
      .filter(([, { security }]) => security?.length !== 0)
      .map(([method, { operationId, tags }]) => ({
        name: operationId ?? tags[0],
        method: method.toUpperCase(),
        template,
      })),
  );
}

export async function send(url, secret, { method, template }, values, [, body, query = ""] = []) {
  const path = template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values[name] ?? 0));
  const response = await fetch(url + path + query, {
    method,
    headers: { authorization: `Bearer ${secret}` },
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  return { status: response.status, text: await response.text() };
}

/** Asks for a WebSocket to the port that echoes. */
export async function upgrade(url, secret, id) {
  const socket = connect(new URL(url).port, "127.0.0.1").setEncoding("utf8");
  const head = [`GET /v1/sandboxes/${id}/ports/81/ HTTP/1.1`, "Host: x", "Connection: Upgrade"];
  socket.write(
    [...head, "Upgrade: websocket", `Authorization: Bearer ${secret}`, "\r\n"].join("\r\n"),
  );
  const [answer] = await once(socket, "data");
  return { status: Number(answer.split(" ")[1]), socket };
}
