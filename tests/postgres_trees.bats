#!/usr/bin/env bats
# Cold indexes that have grown with their table, on the server in $PG_BINDIR.

load helpers/common
load helpers/postgres
load helpers/scans

setup_file() {
    require perl strace fincore jq
    (($(pg_major) >= 13)) || skip "the shapes are those of PostgreSQL 13 and later"
    pg_start_for_scans
    # The padding makes for many leaves, and for trees of three levels.
    sql <<END
SET default_tablespace = tables;
SELECT setseed(0.5) \gset
CREATE TABLE aged (n int, small smallint, big bigint, day date, moment timestamptz, token uuid,
    word text, down int, shop int, pad text) WITH (fillfactor = 40);
SELECT format('CREATE INDEX aged_%s ON aged (%s) INCLUDE (pad)', split_part(key, ' ', 1), key)
    FROM unnest('{n, small, big, day, moment, token, word, down DESC, shop}'::text[]) key \gexec
INSERT INTO aged SELECT n, n, n * 1e12, date '2000-01-01' + n, timestamptz '2000-01-01' + n * interval '1h',
        md5(n::text)::uuid, md5(n::text), n, n / 100, repeat('x', 100)
    FROM generate_series(-20000, 20000) n ORDER BY random();
VACUUM (FREEZE, ANALYZE) aged;
END
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
}

# expect_reads_prefetched RELATION LEAST MOST: as expect_prefetched, for all that was read of it.
expect_reads_prefetched() {
    reads_of "$1" >"$SCRATCH/needed"
    expect_prefetched "${FILES[$1]}" "$SCRATCH/needed" "$2" "$3"
}

# ranged COLUMN CLAUSES LEAST MOST [NAME=VALUE...]
ranged() {
    prepare "indexscan indexonlyscan" "Index Only Scan" "SELECT $1 FROM aged WHERE $2" "aged_$1" &&
        perform "${@:5}" && expect_reads_prefetched "aged_$1" "$3" "$4"
}

# listed KIND COLUMN [CLAUSES [NAME=VALUE...]]: a scan for 120 values of the column.
listed() {
    local keys
    pg_start
    keys=$(sql "SELECT array_agg($2) FROM (SELECT $2 FROM aged ORDER BY md5(word) LIMIT 120) s")
    pg_stop
    prepare "$1" "aged_$2" "SELECT $BLOCK FROM aged WHERE $2 = ANY ('$keys') ${3:-}" aged "aged_$2" &&
        perform "${@:4}"
}

@test "leaves ahead: across parents, either way, whatever the keys" {
    ranged token "token > '80000000-0000-0000-0000-000000000000'" 95 103
    ranged n "n < 0 ORDER BY n DESC" 95 103
    ranged word "word < '8' ORDER BY word" 95 125
    ranged down "down < 0" 95 103 FOREREAD_POSTGRES=pages
}

@test "leaves ahead: the pages above them may be in shared buffers" {
    BEFORE="SELECT count(*) FROM generate_series(-20000, 20000, 1000) k, LATERAL
        (SELECT FROM aged WHERE n = k LIMIT 1) s" ranged n "n > 0" 85 115
}

@test "leaves ahead: an index scan gets its leaves and their rows" {
    prepare indexscan "using aged_n" "SELECT $BLOCK FROM aged WHERE n BETWEEN 0 AND 1200" aged aged_n
    perform
    expect_heap_prefetched aged 90 115
    expect_reads_prefetched aged_n 70 130
}

@test "keys ahead: each plain type, to the leaves and their rows" {
    for column in n small big day moment token; do
        listed indexscan $column
        expect_reads_prefetched "aged_$column" 85 105
        expect_heap_prefetched aged 85 100
    done
}

@test "keys ahead: backward, for a bitmap, and with many rows to a key" {
    listed indexscan n "ORDER BY n DESC"
    expect_reads_prefetched aged_n 85 105
    expect_heap_prefetched aged 85 100
    listed bitmapscan big
    expect_reads_prefetched aged_big 85 105
    prepare indexscan aged_shop "SELECT $BLOCK FROM aged WHERE shop IN
        ($(seq -s , -190 27 190))" aged aged_shop
    perform
    expect_reads_prefetched aged_shop 50 110 # 18 also steps to leaves that hold no key
    expect_heap_prefetched aged 90 100
}

@test "keys ahead: it stays out of text and descending orders, and under FOREREAD_POSTGRES=pages" {
    for variant in word:on down:on n:pages; do
        listed indexscan "${variant%:*}" "" FOREREAD_POSTGRES="${variant#*:}" FOREREAD_OVERREAD=1
        # Some leaves are siblings by chance, and look like the start of a range.
        expect_left_alone "${FILES[aged_${variant%:*}]}" <(reads_of "aged_${variant%:*}") 20
    done
}

@test "keys ahead: a LIMIT wastes no more than it has used" {
    listed indexscan n "LIMIT 20"
    expect_reads_prefetched aged_n 30 200
}

@test "observe mode copies no page" {
    listed indexscan n "LIMIT 30" FOREREAD_MODE=observe
    expect reads "$(reads_of aged_n | wc -l)" -gt 10
    run -1 grep 'preadv2(' "$TRACE"
}

@test "trees gain alike in a container, and where any call that is not listed would kill" {
    export FILTER
    for FILTER in "$AS_IN_A_CONTAINER" "kill preadv2,mincore,process_vm_readv,close_range,io_uring_setup"; do
        ranged token "token > '80000000-0000-0000-0000-000000000000'" 95 103
        listed indexscan n
        expect_reads_prefetched aged_n 85 105
        expect_heap_prefetched aged 85 100
    done
}

# system_calls GROUP: those that systemd counts in it.
system_calls() {
    local name
    for name in $(systemd-analyze syscall-filter "$1" | sed -n 's/^  *\([@a-z_][a-z0-9_-]*\)$/\1/p'); do
        if [[ $name == @* ]]; then system_calls "$name"; else echo "$name"; fi
    done
}

# bats test_tags=full
@test "trees gain under systemd's @system-service, which kills for all else" {
    require systemd-analyze
    FILTER="only $(system_calls @system-service | paste -sd,)" listed indexscan n
    expect_reads_prefetched aged_n 85 105
    expect_heap_prefetched aged 85 100
}

@test "stats names both patterns, and finds the hints used" {
    listed indexscan n
    evict_relations
    evict "$TABLES"
    pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state"
    sql "$PLANNER" "$QUERY" "RESET enable_indexonlyscan" "SELECT count(big) FROM aged WHERE big > 0"
    pg_stop
    "$BUILD/foreread" stats --state "$PGHOST/state" --json | jq --exit-status \
        '(.totals.hinted_bytes_by_pattern | .keys > 1500000 and .leaves > 2500000)
            and .totals.used_bytes > 0.9 * .totals.hinted_bytes'
}
