#!/usr/bin/env bats
# Scouts beyond joins through B-trees: TOAST, other indexes, partitions, segments and subscribers.
# shellcheck disable=SC2016,SC2153 # the dollars are SQL's; helpers/common sets BUILD

load helpers/common
load helpers/postgres
load helpers/scans
load helpers/scouts

setup_file() {
    create_scouted_cluster
    sql >/dev/null <<'END'
SET default_tablespace = tables;
CREATE TABLE documents (id int PRIMARY KEY, body text);
ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
INSERT INTO documents SELECT id, repeat(md5(id::text), 280) FROM generate_series(1, 4000) id;

CREATE TABLE places AS SELECT id, md5(id::text) AS label, ARRAY[md5(id::text), md5((-id)::text)] AS tags,
    point(hashint4(id), hashint4(-id)) AS spot, repeat('x', 600) AS pad FROM generate_series(1, 40000) id;
CREATE INDEX by_hash ON places USING hash (id) WITH (fillfactor = 10);
CREATE INDEX by_gist ON places USING gist (spot) WITH (fillfactor = 10);
CREATE INDEX by_spgist ON places USING spgist (label) WITH (fillfactor = 10);
CREATE TABLE notes AS SELECT ARRAY(SELECT md5((20 * id + i)::text) FROM generate_series(1, 20) i) AS words
    FROM generate_series(1, 8000) id;
CREATE INDEX by_gin ON notes USING gin (words);

CREATE TABLE readings (day int, meter int, pad text) PARTITION BY LIST (day);
SELECT format('CREATE TABLE day%s PARTITION OF readings FOR VALUES IN (%s)', day, day)
    FROM generate_series(1, 100) day \gexec
INSERT INTO readings SELECT day, meter, 'x' FROM generate_series(1, 100) day, generate_series(1, 2000) meter;
CREATE INDEX ON readings (meter);

CREATE TABLE owners (id int PRIMARY KEY);
INSERT INTO owners SELECT generate_series(1, 80000);
CREATE TABLE accounts (id int PRIMARY KEY WITH (fillfactor = 10), owner int, balance int, pad text);
INSERT INTO accounts SELECT id, 2 * id, 0, repeat('x', 600) FROM generate_series(1, 40000) id;
CREATE INDEX ON accounts (owner) WITH (fillfactor = 10);
ALTER TABLE accounts ADD FOREIGN KEY (owner) REFERENCES owners;
VACUUM (FREEZE, ANALYZE);
END
    pg_stop
}

# expect_few_scouts MOST: one that meets an error finds one block, so it would take hundreds.
expect_few_scouts() {
    expect scouts "$(figure .totals.scouts)" -le "$1"
}

@test "TOASTed values are fetched, whether a filter reads them or the client does" {
    answers_alike "SELECT count(*) FROM wanted JOIN documents ON id = key % 4000 WHERE md5(body) < '8';"
    expect_scouted 450
    expect_few_scouts 30
    answers_alike "SELECT body FROM wanted JOIN documents ON id = key % 4000;"
    expect_scouted 450
    expect_few_scouts 30
}

@test "an error that the true data raises is reported once, as without scouts" {
    start_cold
    run -1 sql "SELECT count(*) FROM wanted JOIN documents ON id = key % 4000 WHERE 1 / (n - 250 + 0 * length(md5(body))) < 9"
    pg_stop
    expect errors "$(grep -o 'ERROR.*' "$PGHOST/log")" = "ERROR:  division by zero"
    expect_scouted 300
}

@test "lookups through hash, GiST and SP-GiST indexes are fetched" {
    local condition
    for condition in 'id = key' 'spot ~= point(hashint4(key), hashint4(-key))' 'label = md5(key::text)'; do
        answers_alike "SELECT n, (SELECT length(pad) FROM places WHERE $condition) FROM wanted;"
        expect_scouted 420
        expect_few_scouts 30
    done
}

@test "so are the leaves that GIN's pending list is merged into" {
    start_cold
    sql "INSERT INTO notes SELECT ARRAY[md5((-n)::text)] FROM wanted" "SELECT FROM gin_clean_pending_list('by_gin')"
    pg_stop
    expect "blocks found" "$(blocks_found)" -ge 250
    expect "blocks found" "$(blocks_found)" -le 360
    expect_few_scouts 30
    pg_start
    expect "words found" "$(sql "SET enable_bitmapscan = on" \
        "SELECT count(*) FROM wanted JOIN notes ON words @> ARRAY[md5((-n)::text)]")" -eq 300
}

@test "and the metapages, roots, leaves and rows of partitions, though few files may be open" {
    PG_SETTINGS=max_files_per_process=64 answers_alike "SELECT day, pad FROM readings WHERE meter = 1234;"
    expect_scouted 330
    expect_few_scouts 30
}

@test "a deletion's search for rows that refer to it is fetched" {
    answers_alike "BEGIN; DELETE FROM owners WHERE id IN (SELECT 2 * key - 1 FROM wanted) RETURNING id; ROLLBACK;"
    expect_scouted 300
}

# Transaction N adds N to a balance. On the subscriber, a trigger notes it and takes the advisory
# lock of the new balance, so that a test can hold the worker up there.
publish_backlog() {
    sql 'CREATE DATABASE source' 'CREATE TABLE applied (id int)' \
        'CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO public.applied VALUES (NEW.id);
            PERFORM pg_advisory_xact_lock(NEW.balance); RETURN NEW; END $$' \
        'CREATE TRIGGER note BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note()' \
        'ALTER TABLE accounts ENABLE REPLICA TRIGGER note'
    PGDATABASE=source sql 'CREATE TABLE accounts (id int PRIMARY KEY, balance int)' \
        'INSERT INTO accounts SELECT id, 0 FROM generate_series(1, 40000) id' 'CREATE PUBLICATION feed FOR TABLE accounts' \
        "SELECT FROM unnest('{plain, scouted, killed}'::name[]) n, pg_create_logical_replication_slot(n, 'pgoutput')" \
        'DO $$ BEGIN FOR n IN 1 .. 800 LOOP
            UPDATE accounts SET balance = balance + n WHERE id = abs(hashint4(n)) % 40000 + 1; COMMIT; END LOOP; END $$'
}

# hold_lock NUMBER CONDITION: takes that lock, and keeps it until the condition is true.
hold_lock() {
    sql "SET statement_timeout = '60s'" "SELECT pg_advisory_lock($1)" "DO \$\$ BEGIN WHILE NOT ($2) LOOP
        PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP; END \$\$" >/dev/null 2>&1 3>&- &
    eventually is_true "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = $1"
}

# The worker begins only once its socket is full, so it has a backlog however busy the machine is.
subscribe() {
    hold_lock 1 "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData')"
    sql "CREATE SUBSCRIPTION $1 CONNECTION 'host=$PGHOST dbname=source user=tester' PUBLICATION feed
        WITH (create_slot = false, copy_data = false)"
}

# outcome SUBSCRIPTION: the rows and the origin, once it has caught up. It then undoes the changes.
outcome() {
    eventually is_true 'SELECT count(*) >= 800 FROM applied' &&
        sql 'SELECT remote_lsn FROM pg_replication_origin_status' 'SELECT id FROM applied ORDER BY id' \
            'SELECT id, balance FROM accounts WHERE balance <> 0 ORDER BY id' "DROP SUBSCRIPTION $1" \
            'UPDATE accounts SET balance = 0 WHERE balance <> 0' 'TRUNCATE applied' 2>/dev/null
}

@test "a subscriber's backlog is fetched, and it ends with the same rows and origin, also after kill -9" {
    require "$PG_BINDIR/pg_amcheck"
    export PG_SETTINGS='wal_level=logical wal_retrieve_retry_interval=10ms'
    pg_start
    publish_backlog
    subscribe plain
    outcome plain >"$SCRATCH/plain"
    pg_stop

    start_cold
    subscribe scouted
    outcome scouted | diff - "$SCRATCH/plain"
    pg_stop
    run -1 grep -E 'ERROR|WARNING|PANIC|conflict' "$PGHOST/log"
    expect "blocks found" "$(blocks_found)" -ge 150

    # The worker stops at a lock in mid-stream, while its scouts have seen what comes after.
    start_cold
    hold_lock 400 false
    subscribe killed
    eventually is_true "SELECT count(*) = 1 FROM pg_locks WHERE objid = 400 AND NOT granted"
    figure '.totals.scouts > 0'
    kill -KILL "$(sql 'SELECT pid FROM pg_stat_subscription')"
    eventually grep -q 'redo done' "$PGHOST/log"
    outcome killed | diff - "$SCRATCH/plain"
    "$PG_BINDIR/pg_amcheck" --install-missing --heapallindexed
    figure '.totals.internal_faults == 0'
}
