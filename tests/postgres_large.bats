#!/usr/bin/env bats
# Scans that outgrow the shim's memory, and tables that outgrow a segment.

# bats file_tags=full
load helpers/common
load helpers/postgres
load helpers/scans

setup() {
    require perl strace fincore
    pg_start_for_scans
}

teardown() {
    pg_stop
    remove_scratch
}

# private_kib [NAME=VALUE...]: the backend's private memory before the prepared query, and early
# in its heap phase.
private_kib() {
    local measure="SELECT substring(pg_read_file('/proc/self/status', 0, 9999), 'RssAnon:\s*(\d+)')"
    evict_relations
    pg_start shimmed "$@"
    sql "$PLANNER" "$measure" BEGIN "DECLARE scan CURSOR FOR $QUERY" "MOVE 100 IN scan" \
        "$measure" >"$SCRATCH/kib" || return
    pg_stop
}

@test "a scan of millions of rows takes at most 1 MiB" {
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's memory is not the shim's"
    sql "CREATE UNLOGGED TABLE many AS
             SELECT n, (n::bigint * 7919 % 20011)::int AS key FROM generate_series(1, 2500000) n" \
        "CREATE INDEX many_key ON many (key)"
    pg_stop
    prepare bitmapscan "Bitmap Heap Scan" \
        "SELECT n FROM many WHERE key >= 0 AND n % 50 = 0" many many_key
    perform
    expect rows "$(wc -l <"$SCRATCH/answer")" -eq 50000

    private_kib FOREREAD_MODE=off
    mapfile -t without <"$SCRATCH/kib"
    for setting in on pages; do
        private_kib FOREREAD_POSTGRES=$setting
        mapfile -t with <"$SCRATCH/kib"
        expect "more KiB before" $((with[0] - without[0])) -le 1024
        expect "more KiB during" $((with[1] - without[1])) -le 1024
    done
}

# session_kib [WRAPPER...]: the memory that only a backend has, once it has looked rows up in the OS cache.
session_kib() {
    pg_start "$@"
    sql 'SELECT count(*) FROM few WHERE n BETWEEN 100 AND 5000' 'SELECT * FROM few WHERE n = 77777' \
        "SELECT pg_read_file('/proc/self/smaps', 0, 999999)" >"$SCRATCH/session" && pg_stop || return
    awk '/^[0-9a-f]+-/ { private = $2 ~ /p$/ } private && /^Private_Dirty/ { kib += $2 } END { print kib }' \
        "$SCRATCH/session"
}

@test "a session that never waits for the disk takes at most 32 KiB" {
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's memory is not the shim's"
    sql 'CREATE TABLE few AS SELECT generate_series(1, 100000) n' 'CREATE INDEX ON few (n)' 'VACUUM ANALYZE'
    pg_stop
    install -m 755 "$BUILD/libforeread.so" "$LIBRARY"
    export STATE=$PGHOST/state
    while_cached "$PGDATA/base" session_kib >"$SCRATCH/without"
    while_cached "$PGDATA/base" session_kib shimmed_as_server_user FOREREAD_STATE="$STATE" >"$SCRATCH/with"
    "$BUILD/foreread" stats --json --state "$STATE" | jq --exit-status '.totals.reads > 50'
    expect "more KiB" $(($(<"$SCRATCH/with") - $(<"$SCRATCH/without"))) -le 32
}

@test "blocks past 1 GiB are hinted in their own segment" {
    local file rows="INSERT INTO huge SELECT n, (random() * 1e6)::int, md5(n::text)
        FROM generate_series(1, 80000) n"
    sql "CREATE TABLE huge (n int, key int, word text) WITH (fillfactor = 10)" \
        "CREATE INDEX huge_key ON huge (key)" "SELECT setseed(0.5)" "$rows"
    file=$(pg_file huge)
    pg_stop
    # Pages of zeros are valid and empty. With no map of free space, new rows go after them.
    truncate -s 1G "$file"
    rm -f "${file}_fsm"
    pg_start
    sql "SELECT setseed(0.25)" "$rows"
    pg_stop
    for scan in "indexscan:Index Scan:on pages" "bitmapscan:Bitmap Heap Scan:on"; do
        IFS=: read -r kind node settings <<<"$scan"
        prepare "$kind" "$node" \
            "SELECT $BLOCK, n FROM huge WHERE key BETWEEN 500000 AND 515000" huge huge_key
        for setting in $settings; do
            perform FOREREAD_OVERREAD=1 FOREREAD_POSTGRES="$setting"
            expect_heap_prefetched huge 80 140 1 0
            expect_heap_prefetched huge 80 140 1 1
        done
    done

    # A page that a scout makes up has the checksum of its place in the whole table.
    (($(pg_major) >= 18)) || as_server_user "$PG_BINDIR/pg_checksums" --enable --no-sync >/dev/null
    prepare "indexscan nestloop" "Nested Loop" "SELECT h.block FROM generate_series(1, 400) i,
        LATERAL (SELECT $BLOCK AS block FROM huge WHERE key >= abs(hashint4(i)) % 990000
                 AND key < abs(hashint4(i)) % 990000 + 10 OFFSET 0) h" huge huge_key
    perform FOREREAD_OVERREAD=1 FOREREAD_POSTGRES=off FOREREAD_SCOUT=on
    expect_heap_prefetched huge 80 140 1 0
    expect_heap_prefetched huge 80 140 1 1
}
