# A throwaway PostgreSQL cluster in $SCRATCH, reached through a Unix socket alone. Load it after
# helpers/common, and call pg_stop from teardown.
#
#   PG_BINDIR  the server's programs (Debian's newest)

PG_BINDIR=${PG_BINDIR:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
export PG_BINDIR

# The server refuses to run as root.
SERVER_USER=()
((EUID != 0)) || SERVER_USER=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

as_server_user() {
    (cd / && exec "${SERVER_USER[@]}" "$@")
}

pg_major() {
    "$PG_BINDIR/postgres" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/'
}

# pg_create [DIRECTORY]: makes the cluster, and points PGDATA and all clients at it.
pg_create() {
    require "$PG_BINDIR/initdb" || return
    unset PGHOSTADDR PGSERVICE PGOPTIONS
    export PGHOST=${1:-$SCRATCH/postgres} PGPORT=5432 PGUSER=tester PGDATABASE=postgres
    export PGDATA=$PGHOST/data
    mkdir -m 700 "$PGHOST"
    ((EUID != 0)) || chown nobody:nogroup "$PGHOST"
    as_server_user "$PG_BINDIR/initdb" --no-sync --auth=trust --no-locale --username="$PGUSER" \
        >/dev/null || return
    cat >>"$PGDATA/postgresql.conf" <<END
listen_addresses = ''
unix_socket_directories = '$PGHOST'
port = $PGPORT
fsync = off
autovacuum = off
max_parallel_workers_per_gather = 0
END
}

# pg_start [WRAPPER...]: as in `pg_start`, `pg_start shimmed` or `pg_start traced FOREREAD_MODE=off`.
# PG_SETTINGS may hold server settings, as "name=value name=value".
pg_start() {
    local options=() setting
    for setting in ${PG_SETTINGS:-}; do
        options+=(-c "$setting")
    done
    (cd / && "$@" "${SERVER_USER[@]}" "$PG_BINDIR/postgres" "${options[@]}") \
        >"$PGHOST/log" 2>&1 </dev/null 3>&- &
    PG_JOB=$!
    local deadline=$((SECONDS + 60))
    until "$PG_BINDIR/pg_isready" --quiet; do
        if ! kill -0 "$PG_JOB" 2>/dev/null || ((SECONDS > deadline)); then
            cat "$PGHOST/log" >&2
            fail "the server did not start"
            return
        fi
        sleep 0.01
    done
}

# A wrapper for pg_start that loads the library only once the user has changed, for a state file.
shimmed_as_server_user() {
    local settings=()
    while [[ $1 == FOREREAD_*=* ]]; do
        settings+=("$1")
        shift
    done
    confined "${SERVER_USER[@]}" env LD_PRELOAD="$PRELOAD" "${settings[@]}" "${@:${#SERVER_USER[@]}+1}"
}

# Stops the server if it runs, and fails unless it ends in order. The trace is then complete.
pg_stop() {
    [[ -f ${PGDATA:-}/postmaster.pid && $PGDATA == "${PGHOST:-}/data" ]] || return 0
    if [[ -n ${PG_JOB:-} && $(jobs -p) == *"$PG_JOB"* ]]; then
        kill -INT "$(head -n 1 "$PGDATA/postmaster.pid")"
        wait "$PG_JOB"
    else
        as_server_user "$PG_BINDIR/pg_ctl" --silent --mode=fast stop
    fi
}

# sql [STATEMENT...]: runs them in one session, or else standard input, and prints bare rows.
sql() {
    "$PG_BINDIR/psql" --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 \
        "${@/#/--command=}"
}

# is_true QUERY: it is false too while the server is not there.
is_true() {
    [[ $(sql "$1" 2>/dev/null) == t ]]
}

# pg_file RELATION: the path of its first segment.
pg_file() {
    realpath "$PGDATA/$(sql "SELECT pg_relation_filepath('$1')")"
}
