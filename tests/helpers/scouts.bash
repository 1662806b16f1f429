# For the suites about scouts in a real server. Load it after helpers/postgres and helpers/scans.

# Makes a cluster with checksums that plans by index, and leaves it running. Its tablespace `tables`
# lies in TABLES, which is what start_cold evicts.
create_scouted_cluster() {
    require perl fincore jq && make_scratch && pg_create && silence_own_hints || return
    (($(pg_major) >= 18)) || as_server_user "$PG_BINDIR/pg_checksums" --enable --no-sync >/dev/null
    only indexscan nestloop | sed 's/^SET //; s/;$//' >>"$PGDATA/postgresql.conf"
    export TABLES=$SCRATCH/tables STATE=$PGHOST/state
    install -d -m 700 -o "$(stat -c %u "$PGDATA")" "$TABLES"
    pg_start
    sql "CREATE TABLESPACE tables LOCATION '$TABLES'" \
        "CREATE TABLE wanted AS SELECT n, abs(hashint4(n)) % 40000 + 1 AS key FROM generate_series(1, 300) n"
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
}

figure() {
    "$BUILD/foreread" stats --json --state "$STATE" | jq --raw-output --exit-status "$1"
}

# start_cold [NAME=VALUE...]
start_cold() {
    rm -f "$STATE"
    evict "$TABLES"
    pg_start shimmed_as_server_user FOREREAD_STATE="$STATE" FOREREAD_OVERREAD=1 FOREREAD_SCOUT=on "$@"
}

# answers_alike STATEMENTS [NAME=VALUE...]: with scouts and with no library, and with nothing logged.
answers_alike() {
    start_cold "${@:2}"
    sql <<<"$1" >"$SCRATCH/scouted" && pg_stop || return
    ! grep -E 'ERROR|WARNING|PANIC|terminated' "$PGHOST/log" || return
    pg_start
    sql <<<"$1" | cmp - "$SCRATCH/scouted" && pg_stop && figure '.totals.internal_faults == 0'
}

blocks_found() {
    figure '.totals.hinted_bytes_by_pattern.scout / 8192'
}

# expect_scouted LEAST_BLOCKS: they were found, and nearly all of them used.
expect_scouted() {
    expect "blocks found" "$(blocks_found)" -ge "$1" || return
    figure '.totals | .wasted_bytes < .hinted_bytes / 5 and .estimated_saved_seconds > 0' ||
        fail "$(figure '.totals | {scouts, hinted_bytes, wasted_bytes, estimated_saved_seconds}')"
}
