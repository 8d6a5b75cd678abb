/** What the E2B API keeps beside the gateway's own services. */
import type { E2bSettings } from "../../config.ts";
import type { Services } from "../services.ts";
import type { Store } from "../tables.ts";
import { Builds } from "./builds/builds.ts";
import { BuildRows } from "./builds/rows.ts";
import { Uploads } from "./builds/uploads.ts";
import { Visitors } from "./envd/visitors.ts";
import { Heritages } from "./heritages.ts";
import { Seals } from "./seals.ts";
import { Templates } from "./templates.ts";

export class E2bParts {
  readonly settings: E2bSettings;
  readonly seals: Seals;
  readonly visitors: Visitors;
  readonly templates: Templates;
  readonly heritages: Heritages;
  readonly uploads: Uploads;
  readonly builds: Builds;

  /** `all` gives the services that these become part of. */
  constructor(
    sql: Store,
    settings: E2bSettings,
    { catalogue, contents, keys }: Pick<Services, "catalogue" | "contents" | "keys">,
    all: () => Services,
  ) {
    this.settings = settings;
    this.seals = new Seals(sql);
    this.visitors = new Visitors(this.seals);
    this.templates = new Templates(catalogue);
    this.heritages = new Heritages(sql);
    this.uploads = new Uploads({ sql, contents, keys, seals: this.seals });
    this.builds = new Builds(new BuildRows(sql), all);
  }

  async forgetOld(beforeMs: number): Promise<void> {
    await this.builds.rows.forgetOld(beforeMs);
    await this.uploads.forgetOld(beforeMs);
    await this.heritages.forgetOld();
  }
}
