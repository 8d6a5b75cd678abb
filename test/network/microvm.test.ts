import { describeLive } from "../live/machine.ts";
import { drivers } from "../live/rig.ts";
import { stagesCase } from "./cases.ts";
import { networkPrograms, useNetworkRig } from "./rig.ts";

describeLive("the network of microVMs", [...networkPrograms, ...drivers.qemu.programs], () => {
  stagesCase(useNetworkRig(drivers.qemu));
});
