# ../README.md says how this was tried. From the root of the repository:
#   docker build -f examples/deploy/container/Dockerfile -t postgres-foreread .
ARG BASE=postgres:18-bookworm

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    gcc libc6-dev make libncurses-dev libpq-dev liburing-dev
COPY . /source
RUN make -C /source BUILD=/build DESTDIR=/staged PREFIX=/usr install

FROM $BASE
COPY --from=build /staged/usr/ /usr/
COPY examples/deploy/container/postgres /usr/local/bin/postgres
ENV FOREREAD_STATE=/dev/shm/foreread.state \
    FOREREAD_EXCLUDE=pg_wal:0000????????????????????
