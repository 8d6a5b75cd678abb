import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { Digest, ImageName } from "../fields.ts";
import * as Images from "../images.ts";
import { Needs } from "../permissions.ts";
import { Bytes, Tar } from "./parts.ts";

const { ImageInfo, LayerInfo } = Images;

const NamedImage = Schema.Struct({ name: ImageName });
export const images = Group.make("images")
  .annotate(Needs, "images")
  .add(Endpoint.get("list", "/images").annotate(Needs, "read").addSuccess(Images.ImageList))
  .add(
    Endpoint.get("inspect", "/images/:name")
      .annotate(Needs, "read")
      .setPath(NamedImage)
      .addSuccess(ImageInfo),
  )
  .add(
    Endpoint.put("put", "/images/:name")
      .setPath(NamedImage)
      .setPayload(Images.ImageRequest)
      .addSuccess(ImageInfo),
  )
  .add(Endpoint.del("remove", "/images/:name").setPath(NamedImage))
  .add(
    Endpoint.post("check", "/images/:name/check")
      .setPath(NamedImage)
      .addSuccess(Images.ImageCheck)
      .annotate(
        Description,
        "Reads all of it, and makes damaged EROFS layers again from its tars.",
      ),
  )
  .add(
    Endpoint.post("addDisk", "/disks")
      .setPayload(Bytes)
      .addSuccess(Images.DiskInfo, { status: 201 })
      .annotate(
        Description,
        "A bootable disk, raw or qcow2, plain or compressed with gzip or zstd.",
      ),
  )
  .add(
    Endpoint.post("addLayer", "/layers")
      .setPayload(Tar)
      .addSuccess(LayerInfo, { status: 201 })
      .annotate(Description, "A tar, plain or compressed with gzip or zstd."),
  )
  .add(
    Endpoint.get("inspectLayer", "/layers/:digest")
      .setPath(Schema.Struct({ digest: Digest }))
      .addSuccess(LayerInfo),
  );
