#!/bin/sh
# Does what the official image's entrypoint does with a cluster that exists: it gives the data and a
# directory for sockets to the server's user, becomes that user, and finds its command in PATH.
set -eu
mkdir -p /run/postgresql
chown -R postgres: "$PGDATA" /run/postgresql
exec setpriv --reuid=postgres --regid=postgres --init-groups "$@"
