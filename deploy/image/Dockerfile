# One image for gateways and edges. From the top of a clone:
#   docker build --file deploy/image/Dockerfile --tag dsec .

# Debian 12 or newer, with Node 20.19 or newer and npm.
ARG BASE=node:20-bookworm-slim

FROM ${BASE} AS build
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install --yes --no-install-recommends musl-tools linux-libc-dev
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && mkdir /opt/dsec \
  && mv LICENSE package.json dist node_modules /opt/dsec \
  && cat /proc/sys/kernel/random/uuid > /opt/dsec/build-id

FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
# Such as "qemu-system-x86 ovmf", for VMs.
ARG EXTRA_PACKAGES=
RUN apt-get update \
  && apt-get install --yes --no-install-recommends \
    ca-certificates crun e2fsprogs iproute2 iptables kmod libnbd-bin mount nftables util-linux \
    ${EXTRA_PACKAGES} \
  && rm -rf /var/lib/apt/lists/* \
  && ln -s /opt/dsec/dist/cli/main.js /usr/local/bin/dsec
COPY --from=build /opt/dsec /opt/dsec
COPY deploy/image/dsec-on-host /usr/local/bin/
EXPOSE 7420 7421
ENTRYPOINT ["dsec"]
CMD ["--help"]
