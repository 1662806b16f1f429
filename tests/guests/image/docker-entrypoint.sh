#!/bin/sh
# Does what the official image's entrypoint does with a cluster that exists: it gives the data to the
# server's user, becomes that user, and finds its command in PATH.
set -eu
chown -R postgres: "$PGDATA"
exec setpriv --reuid=postgres --regid=postgres --init-groups "$@"
