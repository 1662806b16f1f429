#!/usr/bin/env bats
# The recipes of examples/deploy, followed on real servers.
# shellcheck disable=SC2030,SC2031 # each test sets its own paths

# bats file_tags=full
load helpers/common
load helpers/postgres
load helpers/operator

setup_file() {
    make_operator_scratch
    cp -r "$ROOT/examples/deploy" "$SCRATCH"
    chmod -R a+rX "$SCRATCH/deploy"
}

setup() {
    enter_test_directory
    STATE=$HERE/server/foreread.state
    # Only the two paths differ from the recipe.
    sed -e "s|/usr/lib/foreread/libforeread.so|$PRELOAD|" -e "s|/run/postgresql|$HERE/server|" \
        "$SCRATCH/deploy/postgres.env" >postgres.env
    chmod 644 postgres.env
}

teardown() {
    [[ -z ${STRACE_JOB:-} ]] || kill "$STRACE_JOB" 2>/dev/null || true
    [[ ! -f ${PGDATA:-}/postmaster.pid || $PGDATA != "$HERE"/* ]] ||
        as_server_user "$PG_BINDIR/pg_ctl" --silent --mode=immediate stop
}

doctor_confirms() {
    run -0 "$FOREREAD" doctor --pid "$1"
    says "$output" "has loaded $LIBRARY"
    says "$output" "state file $STATE"
    says "$output" 'exclude=pg_wal'
}

# ask STATEMENT: in the open session. Prints its one line of result.
ask() {
    echo "$1" >&"$STATEMENTS"
    timeout 60 head -n 1 <&"$RESULTS"
}

# cold_index_scan TABLE: by $BACKEND, under strace.
cold_index_scan() {
    evict "$TABLES"
    strace -q -y -e trace=/fadvise -o "$TRACE" -p "$BACKEND" 3>&- &
    STRACE_JOB=$!
    eventually grep -q "^TracerPid:.$STRACE_JOB" "/proc/$BACKEND/status"
    expect rows "$(ask "SELECT count(id) FROM $1 WHERE shuffled <= 1500;")" -eq 1500
    kill "$STRACE_JOB"
    wait "$STRACE_JOB" || true
    STRACE_JOB=
}

@test "a Debian cluster: doctor confirms it, stats counts an index scan, and off stops a backend" {
    require_root
    require pg_createcluster
    TABLES=$HERE/tables
    install -d -m 700 -o nobody "$TABLES"
    local version
    version=$(pg_major)
    export PG_CLUSTER_CONF_ROOT=$HERE/etc PGHOST=$HERE/server PGDATA=$HERE/server/data
    export PGUSER=nobody PGDATABASE=postgres PGPORT=5432
    install -d -o nobody -g nogroup server
    mkdir etc
    pg_createcluster --user nobody --group nogroup --datadir "$PGDATA" --socketdir "$PGHOST" \
        --logfile "$PGHOST/log" --port $PGPORT --start-conf manual -o listen_addresses='' \
        -o autovacuum=off -o fsync=off "$version" test -- --auth=trust --no-sync >/dev/null
    local control=(pg_ctlcluster --skip-systemctl-redirect "$version" test)

    # What a systemd drop-in would do is lost.
    env LD_PRELOAD="$PRELOAD" "${control[@]}" start 3>&-
    run -1 "$FOREREAD" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")"
    says "$output" /etc/postgresql/VERSION/CLUSTER/environment
    sql "CREATE TABLESPACE slow LOCATION '$TABLES'" 'SET default_tablespace = slow' \
        "CREATE TABLE first WITH (fillfactor = 10) AS
             SELECT id, row_number() OVER (ORDER BY md5(id::text)) AS shuffled, md5(id::text)
             FROM generate_series(1, 40000) id ORDER BY id" \
        'CREATE TABLE second WITH (fillfactor = 10) AS TABLE first' \
        'CREATE INDEX ON first (shuffled)' 'CREATE INDEX ON second (shuffled)' \
        'VACUUM (FREEZE, ANALYZE) first, second'

    cat postgres.env >>"etc/$version/test/environment"
    "${control[@]}" restart 3>&-
    doctor_confirms "$(head -n 1 "$PGDATA/postmaster.pid")"

    cp "etc/$version/test/environment" sound
    echo 'FOREREAD_MODE="off"' >>"etc/$version/test/environment"
    run -1 "$FOREREAD" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")"
    says "$output" 'would keep the server from starting'
    cp sound "etc/$version/test/environment"

    local heap
    heap=$(realpath "$(pg_file first)")
    mkfifo statements results
    PGOPTIONS='-c enable_seqscan=off -c enable_bitmapscan=off -c max_parallel_workers_per_gather=0' \
        sql <statements >results 3>&- &
    exec {STATEMENTS}>statements {RESULTS}<results
    BACKEND=$(ask 'SELECT pg_backend_pid();')
    doctor_confirms "$BACKEND"

    cold_index_scan first
    expect hints "$(count_hints "$heap")" -ge 500
    figure ".processes[] | select(.pid == $BACKEND and .live).files[] | select(.name == \"$heap\")
        | .pattern == \"index\" and .used_bytes >= 500 * 8192"

    "$FOREREAD" off --pid "$BACKEND"
    cold_index_scan second
    expect "hints when off" "$(count_hints)" -eq 0
    expect backend "$(ask 'SELECT pg_backend_pid();')" -eq "$BACKEND"
    exec {STATEMENTS}>&-
    "${control[@]}" stop
}

@test "pg_ctl" {
    pg_create "$HERE/server"
    as_server_user env PATH="$PG_BINDIR:$PATH" "$SCRATCH/deploy/pg_ctl.sh" "$HERE/postgres.env" \
        --log "$PGHOST/log" start 3>&-
    doctor_confirms "$(head -n 1 "$PGDATA/postmaster.pid")"
    expect answer "$(sql 'SELECT 42')" -eq 42
}

@test "the recipes leave WAL out, wherever it is kept, and tables in" {
    local excluded name
    excluded=$(sed -n "s/^FOREREAD_EXCLUDE='\\(.*\\)'/\\1/p" postgres.env)
    grep -qF "FOREREAD_EXCLUDE=$excluded" "$SCRATCH/deploy/container/Dockerfile"
    grep -qF "$excluded" "$SCRATCH/deploy/cloudnativepg/cluster.yaml"
    mkdir pg_wal elsewhere
    for name in pg_wal/RECOVERYXLOG elsewhere/000000010000000A000000FF elsewhere/16384.1; do
        ln "$DATA" $name
        DATA=$HERE/$name scan FOREREAD_EXCLUDE="$excluded"
        expect "hints for $name" "$(count_hints)" "$([[ $name == *.1 ]] && echo -gt || echo -eq)" 0
    done
}

@test "the metrics of a server do not outlive it" {
    refresh() {
        PATH=$SCRATCH:$PATH sh -c "$(sed -n "s|/run/postgresql|$HERE/server|; s|^ExecStart=||p" \
            "$SCRATCH/deploy/systemd/foreread-metrics.service")"
    }
    mkdir server
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    refresh
    grep -q '^foreread_reads_total' foreread.prom
    end_hosts
    refresh
    expect samples "$(grep -v '^#' foreread.prom | sed 's/{.*}//' | sort -u)" = 'foreread_live_processes 0'
    rm "$STATE"
    refresh
    [[ ! -s foreread.prom ]]
}

@test "the metrics' service makes its directory" {
    unit_says() {
        sed -n "s|/var/lib/prometheus|$HERE/prometheus|g; s|^$1=||p" "$SCRATCH/deploy/systemd/foreread-metrics.service"
    }
    # systemd changes directory before each command, and fails if it cannot, unless there is a dash.
    local directory step
    directory=$(unit_says WorkingDirectory)
    for step in ExecStartPre ExecStart; do
        (
            cd "${directory#-}" 2>/dev/null || [[ $directory == -* ]] || exit
            PATH=$SCRATCH:$PATH sh -c "$(unit_says $step | sed "s|/run/postgresql|$HERE/server|")"
        )
    done
    [[ -f prometheus/node-exporter/foreread.prom ]]
}

@test "systemd accepts the units" {
    require systemd-analyze
    cp "$SCRATCH"/deploy/systemd/foreread-metrics.* .
    printf '[Service]\nExecStart=/bin/true\n' >server.service
    install -D -m 644 "$SCRATCH/deploy/systemd/foreread.conf" server.service.d/foreread.conf
    run -0 systemd-analyze verify --man=no ./server.service ./foreread-metrics.*
    expect warnings "$output" = ''
}
