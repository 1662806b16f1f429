# Not run: see ../README.md. From the root of the repository:
#   docker build -f examples/deploy/cloudnativepg/Dockerfile -t REGISTRY/postgres-foreread:18 .
ARG BASE=ghcr.io/cloudnative-pg/postgresql:18-standard-bookworm

FROM $BASE AS build
USER root
RUN apt-get update && apt-get install -y --no-install-recommends \
    gcc libc6-dev make libncurses-dev libpq-dev liburing-dev
COPY . /source
RUN make -C /source BUILD=/build DESTDIR=/staged PREFIX=/usr install

FROM $BASE
COPY --from=build /staged/usr/ /usr/
