#!/bin/sh
# pg_ctl.sh SETTINGS_FILE PG_CTL_ARGUMENT...: runs pg_ctl with the settings exported.
# Run it as the server's user: ./pg_ctl.sh ./postgres.env -D "$PGDATA" restart
set -eu
settings=$(realpath "${1:?give a file of settings, such as postgres.env}")
shift
set -a
# shellcheck disable=SC1090 # the caller's file
. "$settings"
exec pg_ctl "$@"
