/** The network service's program. Its arguments are its folder and the edge's name. */
import { becomeService } from "../../layers/devices/become-service.ts";
import { runService } from "./service.ts";

const [folder = "", edgeName = ""] = process.argv.slice(2);

becomeService(folder, edgeName, "network");
await runService(folder, edgeName);
