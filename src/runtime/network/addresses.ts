/** Addresses that are the same within every sandbox. */

/** The resolver and the gateway, as a sandbox reaches them. */
export const serviceAddress = "198.18.0.1";
export const gatewayPortInside = 7420;
export const gatewayUrlInside = `http://${serviceAddress}:${gatewayPortInside}`;

/** A VM's own link to its tap. All guests are alike, so that they can start from one template. */
export const guestLink = {
  address: "198.18.0.6",
  router: "198.18.0.5",
  prefix: 30,
  mac: "06:00:c6:12:00:06",
  routerMac: "06:00:c6:12:00:05",
} as const;
