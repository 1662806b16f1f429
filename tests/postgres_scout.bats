#!/usr/bin/env bats
# Scouts in a real server: what they fetch, and that nothing else comes of them.
# shellcheck disable=SC2016,SC2153 # the dollars are SQL's; helpers/common sets BUILD

load helpers/common
load helpers/postgres
load helpers/scans

setup_file() {
    require perl fincore jq
    make_scratch && pg_create && silence_own_hints
    (($(pg_major) >= 18)) || as_server_user "$PG_BINDIR/pg_checksums" --enable --no-sync >/dev/null
    only indexscan nestloop | sed 's/^SET //; s/;$//' >>"$PGDATA/postgresql.conf"
    export TABLES=$SCRATCH/tables
    install -d -m 700 -o "$(stat -c %u "$PGDATA")" "$TABLES"
    pg_start
    sql >/dev/null <<END
CREATE TABLESPACE tables LOCATION '$TABLES';
CREATE TABLE wanted AS SELECT n, abs(hashint4(n)) % 40000 + 1 AS key FROM generate_series(1, 300) n;
SET default_tablespace = tables;
CREATE TABLE things (id int PRIMARY KEY WITH (fillfactor = 10), label text, stock int, pad text);
INSERT INTO things SELECT id, md5(id::text), 0, repeat('x', 600) FROM generate_series(1, 40000) id;
CREATE INDEX by_label ON things (label) WITH (fillfactor = 10);
CREATE INDEX ON things (stock);
CREATE TABLE parts AS
    SELECT abs(hashint4(-i)) % 40000 + 1 AS thing, repeat('x', 600) FROM generate_series(1, 40000) i;
CREATE INDEX ON parts (thing) WITH (fillfactor = 10);
ALTER TABLE parts ADD FOREIGN KEY (thing) REFERENCES things ON DELETE CASCADE;
VACUUM (FREEZE, ANALYZE);
END
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

setup() {
    STATE=$PGHOST/state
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

# expect_scouted LEAST_BLOCKS: they were found, and nearly all of them used.
expect_scouted() {
    expect "blocks found" $(($(figure .totals.hinted_bytes_by_pattern.scout) / 8192)) -ge "$1" &&
        figure '.totals | .wasted_bytes < .hinted_bytes / 5 and .estimated_saved_seconds > 0'
}

JOIN="SELECT n, label FROM wanted JOIN things ON id = key;"

@test "the leaves and rows of a nested loop are fetched, and stats says so" {
    answers_alike "$JOIN"
    expect_scouted 450
    "$BUILD/foreread" stats --state "$STATE" | grep -E '^Scouts +[0-9]+ found [0-9.]+M'
    "$BUILD/foreread" stats --state "$STATE" --prometheus | grep -E '^foreread_scouts_total.* [1-9]'
    figure '.totals | .scout_seconds > 0 and .scout_seconds <= .hint_seconds'
}

@test "so are those of a subquery on text keys, under a container's filter" {
    FILTER=$AS_IN_A_CONTAINER answers_alike \
        "SELECT n, (SELECT id FROM things WHERE label = md5(key::text)) FROM wanted;"
    expect_scouted 450
}

@test "so are those of a cascade, and the leaves that an update writes to" {
    answers_alike "BEGIN; DELETE FROM things USING wanted WHERE id = key RETURNING id;
        SELECT count(*) FROM parts JOIN wanted ON thing = key; ROLLBACK;"
    expect_scouted 850
    answers_alike "BEGIN; UPDATE things SET stock = 1 WHERE id <= 300 RETURNING id; ROLLBACK;"
    expect_scouted 200
}

@test "single lookups, and a scan that the backend's list names, get no scout" {
    answers_alike "$(seq -f 'SELECT label FROM things WHERE id = %.0f;' 17 331 40000 | rev | sort | rev)
        SELECT count(pad) FROM things WHERE label < '02';"
    figure '.totals | .scouts == 0 and .listed_bytes > 0 and .waited_reads > 200'
}

@test "foreread off stops scouts in a running server, and FOREREAD_RATE holds them back" {
    start_cold
    "$BUILD/foreread" off --state "$STATE"
    sql "$JOIN" >/dev/null
    figure '.totals.scouts == 0'
    pg_stop
    answers_alike "$JOIN" FOREREAD_RATE=80K
    figure '.totals | .scouts > 0 and .hinted_bytes <= 81920 * .wait_seconds + 65536'
}

@test "doctor suggests the scout where it is off and would help" {
    answers_alike "$JOIN" FOREREAD_SCOUT=off
    figure '.totals | .scouts == 0 and .waited_reads_by_reason.row_by_row > 450'
    "$BUILD/foreread" doctor --state "$STATE" | grep FOREREAD_SCOUT=on
}

# Each row that is joined has all these effects. A scout finds no row, and has them all the same.
effects() {
    local out=$PGHOST/effects
    rm -rf "$out" && as_server_user mkdir "$out"
    sql <<END | sed 's/PID [0-9]*//'
SET track_functions = 'all';
CREATE SEQUENCE counter;
CREATE TABLE journal (n int);
CREATE FUNCTION act(n int, joined bool) RETURNS bool LANGUAGE plpgsql AS \$\$ BEGIN
    PERFORM nextval('counter'), pg_notify('channel', n || ' ' || joined), pg_advisory_lock(n);
    INSERT INTO journal VALUES (n);
    RAISE LOG 'acted on % %', n, joined;
    IF n % 50 = 0 THEN EXECUTE format('COPY (SELECT 1) TO %L', '$out/' || n || joined); END IF;
    RETURN joined; END \$\$;
LISTEN channel;
SELECT FROM pg_stat_reset();
SELECT count(*) FROM wanted LEFT JOIN things ON id = key WHERE act(n, pad IS NOT NULL) IS NOT NULL;
SELECT nextval('counter'), (SELECT count(*) FROM journal), count(*) FROM pg_locks WHERE locktype = 'advisory';
SELECT FROM pg_stat_force_next_flush();
SELECT calls, n_tup_ins, xact_rollback, checksum_failures FROM pg_stat_user_functions, pg_stat_user_tables,
    pg_stat_database WHERE relname = 'journal' AND datname = 'postgres';
SELECT idx_scan FROM pg_stat_user_tables WHERE relname = 'things';
DROP FUNCTION act; DROP TABLE journal; DROP SEQUENCE counter;
END
    ls "$out"
    grep -oE '(LOG: +acted|ERROR|WARNING|PANIC).*' "$PGHOST/log"
}

@test "side effects happen once, and the log and the statistics show nothing of scouts" {
    (($(pg_major) >= 15)) || skip "statistics cannot be flushed before version 15"
    start_cold
    effects >"$SCRATCH/scouted"
    pg_stop
    expect_scouted 300
    pg_start
    effects | diff - "$SCRATCH/scouted"
    grep -Fx '301|300|300' "$SCRATCH/scouted"
    grep -Fx '300|300|0|0' "$SCRATCH/scouted"
    expect "lines logged" "$(grep -c 'acted on [0-9]* t' "$SCRATCH/scouted")" -eq 300
    expect notifications "$(grep -c 'payload "[0-9]* true' "$SCRATCH/scouted")" -eq 300
}

has_scout() {
    pgrep --parent "$(sql "SELECT pid FROM pg_stat_activity WHERE query LIKE 'DO%'")" >/dev/null
}

# A row is missing only for a scout, and here no limit on its life would end it.
@test "a cancel or a timeout ends a statement whose scout is stuck" {
    local stuck='DO $$ DECLARE k int; BEGIN FOR k IN SELECT key FROM wanted LOOP
        PERFORM pad FROM things WHERE id = k; WHILE NOT FOUND LOOP END LOOP; END LOOP; END $$'
    start_cold
    sql "$stuck" 2>"$SCRATCH/error" 3>&- &
    local client=$!
    eventually has_scout 2>/dev/null
    sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'DO%'"
    wait "$client" || true
    grep 'due to user request' "$SCRATCH/error"
    run -1 sql "SET statement_timeout = '1s'" "$stuck"
    [[ $output == *"due to statement timeout"* ]]
}
