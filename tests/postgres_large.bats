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

# The library's memory in $SCRATCH/session: its variables, which end in a mapping with no name, and
# all that is left out of core dumps.
own_kib() {
    awk '/^[0-9a-f]+-/ { ours = /libforeread/ || (named_ours && NF == 5); named_ours = /libforeread/
                         private = $2 ~ /p$/ }
         /^Private_Dirty/ { kib = $2 }
         /^VmFlags/ && private && (ours || / dd/) { sum += kib }
         END { print sum }' "$SCRATCH/session"
}

# look_up SEED COUNT: one session looks up random rows, and prints its own map of memory.
look_up() {
    perl -e 'srand shift; printf "SELECT ctid FROM few WHERE n = %d;\n", rand 1e5 for 1 .. shift;
        print "SELECT pg_read_file(\x27/proc/self/smaps\x27, 0, 999999)"' "$1" "$2" | sql
}

# A session looks rows up in the OS cache, and leaves its map of memory in $SCRATCH/session.
look_up_cached_rows() {
    pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state"
    # The first session may wait, for the server's code and as it writes the cache of the catalogs.
    local first
    for first in 100 50000; do
        sql "SELECT sum(n) FROM few WHERE n BETWEEN $first AND $first + 5000" \
            "SELECT pg_read_file('/proc/self/smaps', 0, 999999)" >"$SCRATCH/session" || return
    done
    pg_stop
}

@test "a session that never waits for the disk takes at most 32 KiB" {
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's memory is not the shim's"
    sql 'CREATE TABLE few AS SELECT generate_series(1, 100000) n' 'CREATE INDEX ON few (n)' 'VACUUM ANALYZE'
    pg_stop
    while_cached "$PGDATA" look_up_cached_rows
    "$BUILD/foreread" stats --json --state "$PGHOST/state" | jq --exit-status '.totals.reads > 50'
    # That leaves 12 KiB for page tables.
    expect KiB "$(own_kib)" -gt 0
    expect KiB "$(own_kib)" -le 20
}

@test "a session whose lookups wait for the disk takes at most 192 KiB" {
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's memory is not the shim's"
    sql 'CREATE TABLE few WITH (fillfactor = 10) AS SELECT generate_series(1, 100000) n' \
        'CREATE INDEX ON few (n)' 'VACUUM ANALYZE'
    pg_stop
    pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state" FOREREAD_WARM=off
    # Another session waits for the catalogs, as on any server that has been up for a while.
    look_up 1 3 >/dev/null
    evict "$(pg_file few)" "$(pg_file few_n_idx)"
    look_up 2 300 >"$SCRATCH/session"
    pg_stop
    "$BUILD/foreread" stats --json --state "$PGHOST/state" | jq --exit-status '.totals.waited_reads > 250'
    expect KiB "$(own_kib)" -gt 20
    expect KiB "$(own_kib)" -le 192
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
