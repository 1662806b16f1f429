#!/usr/bin/env bats
# Scouts in a real server: what they fetch, and that nothing else comes of them.
# shellcheck disable=SC2016,SC2153 # the dollars are SQL's; helpers/common sets BUILD

load helpers/common
load helpers/postgres
load helpers/scans
load helpers/scouts

setup_file() {
    create_scouted_cluster
    sql >/dev/null <<END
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

teardown() {
    pg_stop
    [[ -z ${NETWORK:-} ]] || kill "$NETWORK"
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

@test "so are the rows that a foreign key refers to, and a missing one is still an error" {
    answers_alike "BEGIN; INSERT INTO parts SELECT key FROM wanted RETURNING thing; ROLLBACK;"
    expect_scouted 700
    start_cold
    run -1 sql "INSERT INTO parts SELECT CASE n WHEN 250 THEN 0 ELSE key END FROM wanted"
    [[ $output == *'Key (thing)=(0) is not present'* ]]
    expect parts "$(sql 'SELECT count(*) FROM parts')" -eq 40000
    pg_stop
    expect_scouted 300
}

# A statement waits twice, which is too seldom for a scout of its own.
lookups() {
    sql "SELECT format('SELECT label FROM things WHERE id = %s;', key) FROM wanted"
}

@test "so are those of many statements in one message" {
    pg_start
    local statements
    statements=$(lookups | sed 's/;$/ \\; COMMIT \\; BEGIN \\;/' | xargs -d '\n')
    pg_stop
    answers_alike "BEGIN \\; $statements COMMIT;"
    expect_scouted 450
}

# send_batch [WRAPPER...]: as a driver does, all before the first answer is read. Each adds to the stock.
send_batch() {
    # The backend begins only once pgbench has sent all that it can, and has gone to sleep.
    local client=$PGHOST/client await_batch
    await_batch="DO 'BEGIN WHILE pg_read_file(''/proc/'' || trim(E''\\n'' FROM pg_read_file(''$client'')) || ''/stat'')
        NOT LIKE ''%) S %'' LOOP PERFORM pg_sleep(0.01); END LOOP; END';"
    await_batch=${await_batch//$'\n'/}
    sql "SELECT format('UPDATE things SET stock = stock + %s WHERE id = %s; -- %s', n, key, repeat('x', 200))
        FROM wanted" | cat <(printf '%s\n' 'BEGIN;' '\startpipeline' "$await_batch") - <(printf '%s\n' '\endpipeline' \
        'SELECT 1 / (sum(stock) = 300 * 301 / 2)::int FROM things WHERE stock > 0;' 'ROLLBACK;') |
        "${@}" sh -c 'echo $$ >"$0" && exec "$@"' "$client" "$PG_BINDIR/pgbench" --no-vacuum --protocol=extended --transactions=1 --file=- >/dev/null
}

# bats test_tags=full
@test "and those of a pipelined batch, with TLS too" {
    (($(pg_major) >= 14)) || skip "pgbench has no pipelines before version 14"
    require openssl
    start_cold
    send_batch
    pg_stop
    expect_scouted 400

    as_server_user openssl req -new -x509 -nodes -subj /CN=localhost -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -keyout "$PGDATA/server.key" -out "$PGDATA/server.crt" 2>/dev/null
    # A network of its own has a free port, and nobody else can reach the server there.
    require_root
    require ip
    unshare --net sleep 60 3>&- &
    local network=$!
    NETWORK=$network
    eventually test ! "/proc/$network/ns/net" -ef /proc/self/ns/net
    local SERVER_USER=(nsenter --target="$network" --net "${SERVER_USER[@]}")
    nsenter --target="$network" --net ip link set lo up
    PG_SETTINGS="ssl=on listen_addresses=127.0.0.1" start_cold
    send_batch nsenter --target="$network" --net env PGHOST=127.0.0.1 PGSSLMODE=require
    pg_stop
    expect_scouted 400
}

@test "scouts go on after a bitmap scan through io_uring has left a worker in the backend" {
    (($(pg_major) >= 18)) || skip "there is no io_method before version 18"
    PG_SETTINGS="io_method=io_uring effective_io_concurrency=16" answers_alike "SET enable_bitmapscan = on;
        SET enable_indexscan = off; SELECT count(*), max(repeat) FROM parts WHERE thing < 2000;
        SELECT count(*) > 0 FROM pg_ls_dir('/proc/self/task') WHERE pg_ls_dir <> pg_backend_pid()::text;
        RESET enable_bitmapscan; RESET enable_indexscan; $JOIN"
    expect "the backend has a worker" "$(sed -n 2p "$SCRATCH/scouted")" = t
    figure '.totals | .hinted_bytes_by_pattern.scout > 450 * 8192 and .scout_obstacle == "none"'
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
