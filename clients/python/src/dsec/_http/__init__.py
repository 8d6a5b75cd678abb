"""HTTP to the gateways of one cluster."""
