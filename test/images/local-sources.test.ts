import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { packFolder } from "../../src/archive/pack.ts";
import { readTar } from "../../src/archive/read.ts";
import { InputError } from "../../src/core/errors.ts";
import { apiHostOf, parseReference } from "../../src/sdk/images/reference.ts";
import { openImageSource } from "../../src/sdk/images/source.ts";
import { describeLive } from "../live/machine.ts";
import { architecture, blobPath, Blobs, json, readSource, writeFiles } from "./images.ts";
import { digestOf, file, symlink, tarOf, temporaryFolder } from "./tars.ts";

// No source here is a registry, and a mistake must not reach one.
vi.stubGlobal("fetch", () => expect.unreachable("a local source went to the network"));
afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

const fileOf = (bytes) => join(writeFiles(temporaryFolder(), { image: bytes }), "image");
const tagged = (descriptor, tag) => ({
  ...descriptor,
  annotations: { "org.opencontainers.image.ref.name": tag },
});

describe("a root file system", () => {
  it.each([(it) => it, gzipSync])("comes from a tar", async (encode) => {
    const tar = await tarOf(file("manifest.json", '{"name":"a web app"}'), file("app"));
    const expected = { env: {}, stated: [undefined], read: [digestOf(tar)] };
    expect(await readSource(fileOf(encode(tar)))).toEqual(expected);
  });

  it("comes from a folder, as often as it is asked for", async () => {
    const root = writeFiles(temporaryFolder(), { "etc/hostname": "box" });
    const [layer] = (await openImageSource(root)).layers;
    const tar = await buffer(packFolder(root));
    expect([await buffer(await layer.open()), await buffer(await layer.open())]).toEqual([
      tar,
      tar,
    ]);
  });
});

describeLive("a root file system", ["mkfifo"], () => {
  it("keeps owners, except that the importing user becomes root", async () => {
    const root = writeFiles(temporaryFolder(), { mine: "", theirs: "" });
    fs.chownSync(join(root, "mine"), 1000, 100);
    fs.chownSync(join(root, "theirs"), 33, 33);
    const owners = async () => {
      const found = [];
      const tar = await (await openImageSource(root)).layers[0].open();
      for await (const { uid, gid } of readTar(tar)) found.push(`${uid}:${gid}`);
      return found;
    };
    expect(await owners()).toEqual(["0:0", "1000:100", "33:33"]);
    vi.spyOn(process, "getuid").mockReturnValue(1000);
    vi.spyOn(process, "getgid").mockReturnValue(100);
    expect(await owners()).toEqual(["0:0", "0:0", "33:33"]);
  });

  it("comes from a pipe", async () => {
    const [pipe, tar] = [join(temporaryFolder(), "pipe"), await tarOf(file("bin/sh"))];
    execFileSync("mkfifo", [pipe]);
    const [image] = await Promise.all([readSource(pipe), writeFile(pipe, tar)]);
    expect(image.read).toEqual([digestOf(tar)]);
  });
});

describe("an OCI layout", () => {
  it("is read as a folder, a tar or a compressed tar, and leaves no copy", async () => {
    const blobs = new Blobs();
    const { descriptor, expected } = await blobs.image("one");
    const root = blobs.writeLayout([descriptor]);
    const tar = await buffer(packFolder(root));
    const [sources, scratch] = [[root, fileOf(tar), fileOf(gzipSync(tar))], temporaryFolder()];
    vi.stubEnv("TMPDIR", scratch);
    for (const source of sources) expect(await readSource(source)).toEqual(expected);
    expect(fs.readdirSync(scratch)).toEqual([]);
  });

  it("needs a tag when it holds several images", async () => {
    const blobs = new Blobs();
    const [one, two] = [await blobs.image("one"), await blobs.image("two")];
    const root = blobs.writeLayout([tagged(one.descriptor, "1"), tagged(two.descriptor, "app:2")]);
    expect(await readSource(`${root}:1`)).toEqual(one.expected);
    expect(await readSource(`${root}:app:2`)).toEqual(two.expected);
    await expect(readSource(root)).rejects.toThrow("choose with PATH:TAG among 1, app:2");
    await expect(readSource(`${root}:3`)).rejects.toThrow("no image named 3");
  });

  it("gives the platform asked for, and never an attestation", async () => {
    const blobs = new Blobs();
    const arm = (variant) => blobs.image(variant, { os: "linux", architecture: "arm", variant });
    const images = [await arm("v6"), await arm("v7"), await blobs.image("native")];
    const annotations = { "vnd.docker.reference.type": "attestation-manifest" };
    const attestation = { ...(await blobs.image("proof")).descriptor, annotations };
    const root = blobs.writeLayout([
      blobs.index([attestation, ...images.map((it) => it.descriptor)]),
    ]);
    expect(await readSource(root)).toEqual(images[2].expected);
    expect(await readSource(root, { platform: "linux/arm" })).toEqual(images[1].expected);
    expect(await readSource(root, { platform: "linux/arm/v6" })).toEqual(images[0].expected);
    await expect(readSource(root, { platform: "linux/s390x" })).rejects.toThrow(
      `no image for linux/s390x, only for linux/arm/v6, linux/arm/v7, linux/${architecture}`,
    );
  });

  it("passes over entries of a type that it does not know, at any depth", async () => {
    const blobs = new Blobs();
    const { descriptor, expected } = await blobs.image("one");
    const other = { ...blobs.add("layer", Buffer.from("<a/>")), mediaType: "application/xml" };
    const index = blobs.index([{ ...other, platform: descriptor.platform }, descriptor]);
    expect(await readSource(blobs.writeLayout([other, index]))).toEqual(expected);
  });

  it("passes over entries with an unknown digest algorithm, but not malformed ones", async () => {
    const blobs = new Blobs();
    const { descriptor, expected } = await blobs.image("one");
    const beside = (digest) => {
      const other = { ...descriptor, digest };
      return readSource(blobs.writeLayout([other, blobs.index([other, descriptor])]));
    };
    expect(await beside("sha384+b64u:Ab_-9=")).toEqual(expected);
    for (const digest of ["sha256:abc", "blake3:../a"]) {
      await expect(beside(digest)).rejects.toThrow("no valid manifests.0.digest");
    }
  });

  it("takes arm64 and arm64/v8 for one platform", async () => {
    const blobs = new Blobs();
    for (const variant of [undefined, "v8"]) {
      const image = await blobs.image("one", { os: "linux", architecture: "arm64", variant });
      const root = blobs.writeLayout([blobs.index([image.descriptor])]);
      for (const platform of ["linux/arm64", "linux/arm64/v8"]) {
        expect(await readSource(root, { platform })).toEqual(image.expected);
      }
    }
  });

  it("refuses a root file system that is not made of layers", async () => {
    const blobs = new Blobs();
    const { layers, expected } = await blobs.image("one");
    const config = blobs.add(
      "config",
      json({ rootfs: { type: "other", diff_ids: expected.stated } }),
    );
    const root = blobs.writeLayout([
      blobs.add("manifest", json({ schemaVersion: 2, config, layers })),
    ]);
    await expect(readSource(root)).rejects.toThrow("no valid rootfs.type");
  });

  it.each([
    ["does not match its digest", (bytes) => bytes.toReversed()],
    ["cut short", (bytes) => bytes.subarray(1)],
    ["larger than its stated", (bytes) => Buffer.concat([bytes, bytes])],
  ])("refuses a manifest, config or layer that is '%s'", async (message, damage) => {
    const blobs = new Blobs();
    const { descriptor, config, layers } = await blobs.image("one");
    for (const { digest } of [descriptor, config, layers[1]]) {
      const root = blobs.writeLayout([descriptor]);
      writeFiles(root, { [blobPath(digest)]: damage(blobs.all.get(digest).bytes) });
      await expect(readSource(root)).rejects.toThrow(new RegExp(`^${root}: ${digest}.*${message}`));
    }
  });

  it("takes no path for a digest", async () => {
    const root = new Blobs().writeLayout([{ digest: "sha256:../../oci-layout", size: 1 }]);
    await expect(readSource(root)).rejects.toThrow("index.json has no valid manifests.0.digest");
  });
});

describe("the output of docker save", () => {
  async function oldFormat(lastLayer) {
    const blobs = new Blobs();
    const { config, tars, expected } = await blobs.image("one");
    const Config = `${config.digest.slice(7)}.json`;
    const manifest = [{ Config, RepoTags: ["app:1"], Layers: ["b/layer.tar", "c/layer.tar"] }];
    const tar = await tarOf(
      file("a/layer.tar", tars[0]),
      symlink("b/layer.tar", "../a/layer.tar"),
      file("c/layer.tar", lastLayer ?? tars[1]),
      file(Config, blobs.all.get(config.digest).bytes),
      file("manifest.json", json(manifest)),
    );
    return { path: fileOf(tar), expected };
  }

  it("is read in the old format, by any spelling of its name", async () => {
    const { path, expected } = await oldFormat();
    for (const tag of ["", ":1", ":app:1", ":docker.io/library/app:1"]) {
      expect(await readSource(path + tag)).toEqual(expected);
    }
    await expect(readSource(path, { platform: "linux/s390x" })).rejects.toThrow("it is for linux/");
  });

  it("is checked against the digests in its config", async () => {
    const { path } = await oldFormat(await tarOf(file("other")));
    await expect(readSource(path)).rejects.toThrow("does not match its digest");
  });

  it("is read in the new format", async () => {
    const blobs = new Blobs();
    const { descriptor, config, layers, expected } = await blobs.image("one");
    const Layers = layers.map((it) => blobPath(it.digest));
    const manifest = json([{ Config: blobPath(config.digest), RepoTags: null, Layers }]);
    const root = writeFiles(blobs.writeLayout([descriptor]), { "manifest.json": manifest });
    const path = fileOf(await buffer(packFolder(root)));
    expect(await readSource(path)).toEqual(expected);
    expect(await readSource(path, { platform: `linux/${architecture}` })).toEqual(expected);
  });
});

describe("the name of a source", () => {
  it.each(["./gone", "/no/such", "gone.tar", "gone.tar.gz:1", "gone/", "here/gone", "~/gone"])(
    "is a missing path when it is %s",
    async (source) => {
      const before = process.cwd();
      process.chdir(writeFiles(temporaryFolder(), { "here/file": "" }));
      onTestFinished(() => process.chdir(before));
      const error = await openImageSource(source).catch((it) => it);
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toBe(`${source}: no such file or folder`);
    },
  );

  it("is in the error for a file that is no image", async () => {
    const path = fileOf("FROM scratch\n");
    await expect(openImageSource(path)).rejects.toThrow(`${path}: not a tar`);
    await expect(openImageSource(`${temporaryFolder()}:1`)).rejects.toThrow("has no tags");
  });

  it("is not repeated with a password in it", async () => {
    const error = await openImageSource("me:secret@localhost/app").catch((it) => it);
    expect(error.message).toMatch(/^\*\*\*@localhost\/app: .*not a registry reference/);
  });

  const digest = digestOf("");
  it.each([
    ["python", "registry-1.docker.io", "library/python", "latest"],
    ["python:3.12", "registry-1.docker.io", "library/python", "3.12"],
    ["index.docker.io/python", "registry-1.docker.io", "library/python", "latest"],
    ["team/a__b.c-d:V_1", "registry-1.docker.io", "team/a__b.c-d", "V_1"],
    ["localhost:5000", "registry-1.docker.io", "library/localhost", "5000"],
    ["localhost/app", "localhost", "app", "latest"],
    ["[::1]:5000/app", "[::1]:5000", "app", "latest"],
    [`images.example:8443/a/b/c:1@${digest}`, "images.example:8443", "a/b/c", "1", digest],
  ])("follows Docker's rules for %s", (text, ...parts) => {
    const { registry, repository, tag, digest } = parseReference(text);
    expect([apiHostOf(registry), repository, tag, digest].filter(Boolean)).toEqual(parts);
  });

  it.each(["", "Python", "a b", "a:", "a//b", "a/../b", "a@sha256:1", "h:99999/a", "https://h/a"])(
    "is no reference when it is '%s'",
    (text) => expect(() => parseReference(text)).toThrow("not a registry reference"),
  );
});
