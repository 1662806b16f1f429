#!/usr/bin/env bats
# Real scans with cold indexes, on the server in $PG_BINDIR.

load helpers/common
load helpers/postgres
load helpers/scans

setup_file() {
    require perl strace fincore
    pg_start_for_scans
    # `wide` has 15,000 blocks. Its `shuffled` is unique, and each `bucket` has 75 rows.
    sql <<END
SET default_tablespace = tables;
SELECT setseed(0.5) \gset
CREATE TABLE wide WITH (fillfactor = 10) AS
    SELECT id, shuffled, shuffled % 2000 AS bucket, id % 1000 / 20 AS cyclic, md5(id::text) AS word
    FROM (SELECT id, row_number() OVER (ORDER BY random())::int AS shuffled
          FROM generate_series(1, 150000) id) numbers ORDER BY id;
CREATE UNIQUE INDEX wide_shuffled ON wide (shuffled);
CREATE INDEX wide_bucket ON wide (bucket);
CREATE INDEX wide_cyclic ON wide (cyclic);
CREATE INDEX wide_word ON wide (word);
CREATE TABLE other WITH (fillfactor = 10) AS
    SELECT id, shuffled, bucket, word FROM wide WHERE id <= 60000 ORDER BY word;
CREATE INDEX other_pair ON other ((id % 7), shuffled) INCLUDE (word);
CREATE INDEX other_id ON other (id);
CREATE TABLE churned WITH (fillfactor = 20) AS SELECT id, shuffled, word FROM other;
CREATE INDEX churned_shuffled ON churned (shuffled);
CREATE TABLE stale WITH (fillfactor = 10) AS SELECT id, shuffled, word FROM wide WHERE id <= 60000;
CREATE INDEX stale_shuffled ON stale (shuffled);
CREATE TABLE buried WITH (fillfactor = 10) AS SELECT id, shuffled, word FROM wide WHERE id <= 60000;
CREATE INDEX buried_shuffled ON buried (shuffled);
RESET default_tablespace;
CREATE TABLE near WITH (fillfactor = 10) AS SELECT id, shuffled, word FROM wide WHERE id <= 80000;
CREATE INDEX near_shuffled ON near (shuffled);
VACUUM (FREEZE, ANALYZE) wide, other, churned, stale, buried, near;

-- 60 rows, too far apart and too irregular for offsets to foretell.
DELETE FROM stale WHERE id IN (SELECT n * 1000 - (random() * 600)::int FROM generate_series(1, 60) n);

UPDATE churned SET word = upper(word) WHERE id % 3 = 0;
UPDATE churned SET shuffled = shuffled + 7 WHERE id % 5 = 0;
DELETE FROM churned WHERE id % 4 = 0;
-- This scan marks the index items of dead rows. Those that die after it stay unmarked.
$(only indexscan)
SELECT sum(id) FROM churned WHERE shuffled < 6000 \gset
DELETE FROM churned WHERE id % 11 = 0;

CREATE TABLE graves AS SELECT $BLOCK AS block FROM buried WHERE shuffled < 3000;
DELETE FROM buried WHERE shuffled < 3000 AND id % 5 > 0;
SELECT sum(id) FROM buried WHERE shuffled < 3000 \gset
END
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
    rm -f "$PGDATA/standby.signal"
}

RANGE="SELECT $BLOCK, id FROM wide WHERE shuffled BETWEEN 50000 AND 52000"
THIN="SELECT $BLOCK, id FROM wide WHERE bucket BETWEEN 1000 AND 1003"
DENSE="SELECT $BLOCK, id FROM wide WHERE bucket BETWEEN 1000 AND 1200"

# some COUNT LIMIT: a list of distinct random numbers.
some() {
    perl -MList::Util=shuffle -e 'srand 1; print join ",", (shuffle 1 .. $ARGV[1])[1 .. $ARGV[0]]' "$@"
}

# expect_hinted_beforehand RELATION LEAST [NAME=VALUE...]: performs the query, and counts the percent
# of its reads.
expect_hinted_beforehand() {
    local percent
    perform FOREREAD_OVERREAD=1 "${@:3}"
    percent=$(grep -F "<${FILES[$1]}>" "$TRACE" | perl -ne '
        if (/, (\d+), (\d+), POSIX_FADV_WILLNEED/) { $hinted{$_}++ for $1 >> 13 .. ($1 + $2 - 1) >> 13 }
        elsif (/pread.*, (\d+)\)$/) { $reads++; $foreseen++ if $hinted{$1 >> 13} }
        END { print int 100 * $foreseen / $reads }')
    expect "percent of reads hinted beforehand" "$percent" -ge "$2"
}

@test "index scan: heap blocks are hinted before they are read" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE" wide wide_shuffled
    perform
    expect_heap_prefetched wide 90 130

    (($(pg_major) >= 12)) || return 0 # earlier servers seek and read, and the trace has no offsets
    expect_hinted_beforehand wide 90
}

@test "index scan: with a cold catalog" {
    prepare indexscan "Index Scan using near_shuffled" \
        "SELECT $BLOCK, id FROM near WHERE shuffled BETWEEN 50000 AND 55000" near
    evict "$PGDATA/base" "$PGDATA/global"
    perform
    expect_heap_prefetched near 80 130
}

@test "index scan: with FOREREAD_POSTGRES=pages, the leaves alone foretell it" {
    for clauses in 'shuffled BETWEEN 50000 AND 52000' 'shuffled BETWEEN 50000 AND 52000 ORDER BY shuffled DESC' \
        'bucket BETWEEN 700 AND 730' 'bucket BETWEEN 700 AND 730 ORDER BY bucket DESC'; do
        prepare indexscan "Index Scan" "SELECT $BLOCK, id FROM wide WHERE $clauses" wide wide_shuffled wide_bucket
        perform FOREREAD_POSTGRES=pages
        expect_heap_prefetched wide 85 130
    done
    prepare indexscan "Index Scan" "$RANGE" wide
    BEFORE="SELECT pg_prewarm('wide_shuffled', 'read')" perform FOREREAD_POSTGRES=pages
    expect_heap_prefetched wide 85 130
}

@test "index scan: the next leaf is fetched early" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE" wide wide_shuffled
    perform
    expect "bytes of the index hinted" "$(hinted_bytes "${FILES[wide_shuffled]}")" -ge $((3 * 8192))
}

@test "index scan: backward" {
    prepare indexscan "Index Scan Backward" "$RANGE ORDER BY shuffled DESC" wide wide_shuffled
    perform
    expect_heap_prefetched wide 90 130
}

@test "index scan: repeated keys, forward and backward" {
    for order in ASC DESC; do
        prepare indexscan "using wide_bucket" \
            "SELECT $BLOCK, id FROM wide WHERE bucket BETWEEN 700 AND 730 ORDER BY bucket $order" \
            wide wide_bucket
        perform
        expect_heap_prefetched wide 85 130
    done
}

# Versions up to 18 take a posting list from its start, and later ones from its end.
@test "index scan: backward, the rows of a repeated key are hinted in the server's order" {
    (($(pg_major) >= 13)) || skip "posting lists came with 13"
    prepare indexscan "Index Scan Backward" \
        "SELECT $BLOCK, id FROM wide WHERE bucket BETWEEN 700 AND 712 ORDER BY bucket DESC" \
        wide wide_bucket
    # So few ahead that a list taken from the wrong end is not covered.
    expect_hinted_beforehand wide 90 FOREREAD_DEPTH=4
}

@test "index scan: text keys" {
    prepare indexscan "Index Scan using wide_word" \
        "SELECT $BLOCK, id FROM wide WHERE word BETWEEN 'a0' AND 'a3'" wide wide_word
    perform
    expect_heap_prefetched wide 85 130
}

@test "index scan: two key columns and an included one" {
    prepare indexscan "Index Scan using other_pair" \
        "SELECT $BLOCK, bucket FROM other WHERE id % 7 = 3 AND shuffled < 30000" other other_pair
    perform
    expect_heap_prefetched other 85 130
}

@test "index scan: both sides of a nested-loop join" {
    prepare "indexscan nestloop" "Nested Loop" "
        SELECT o.block, w.block, w.id
        FROM (SELECT $BLOCK AS block, id FROM other WHERE id BETWEEN 100 AND 129 OFFSET 0) o,
        LATERAL (SELECT $BLOCK AS block, id FROM wide
                 WHERE shuffled BETWEEN o.id * 1000 AND o.id * 1000 + 150 OFFSET 0) w" \
        other other_id wide wide_shuffled
    # The join reads a quarter of the table, which would have it warmed.
    perform FOREREAD_WARM=off
    expect_heap_prefetched wide 60 160 2
    expect_heap_prefetched other 50 500 1
}

@test "index scan: the outer side of a join whose inner side looks up single rows" {
    prepare "indexscan nestloop" "Nested Loop" "
        SELECT o.block, w.block, w.id
        FROM (SELECT $BLOCK AS block, id FROM other WHERE id BETWEEN 1 AND 300 OFFSET 0) o,
        LATERAL (SELECT $BLOCK AS block, id FROM wide WHERE shuffled = o.id * 499 OFFSET 0) w" \
        other other_id wide wide_shuffled
    perform
    expect_heap_prefetched other 75 170 1
    expect_heap_left_alone wide 30 2
}

@test "index scan: both sides of a merge join" {
    prepare "indexscan mergejoin" "Merge Join" "
        SELECT (w.ctid::text::point)[0], (n.ctid::text::point)[0] FROM wide w
        JOIN near n USING (shuffled) WHERE w.shuffled < 3000 AND n.shuffled < 3000" \
        wide wide_shuffled near near_shuffled
    perform
    expect_heap_prefetched wide 80 230 1
    expect_heap_prefetched near 70 140 2
}

@test "index scan: a table with updates and dead rows" {
    prepare indexscan "Index Scan using churned_shuffled" \
        "SELECT $BLOCK, id FROM churned WHERE shuffled < 6000" churned churned_shuffled
    perform
    expect_heap_prefetched churned 85 170
}

@test "index scan: items marked dead are passed over, but on a standby, which reads their rows" {
    (($(pg_major) >= 12)) || skip "standby.signal came with 12"
    prepare indexscan "Index Scan using buried_shuffled" \
        "SELECT $BLOCK, id FROM buried WHERE shuffled < 3000" buried buried_shuffled
    perform
    expect_heap_prefetched buried 85 150 # the last leaf goes on past the range

    touch "$PGDATA/standby.signal"
    perform
    pg_start
    expect "in recovery" "$(sql 'SELECT pg_is_in_recovery()')" = t
    sql "SELECT block FROM graves" >"$SCRATCH/answer"
    expect_heap_prefetched buried 85 150
}

@test "doctor on the postmaster finds debug_io_direct" {
    (($(pg_major) >= 16)) || skip "the setting came with 16"
    for setting in wal:0 data:1; do
        PG_SETTINGS=debug_io_direct=${setting%:*} pg_start shimmed
        sql "SELECT count(*) FROM pg_class" >/dev/null
        run "-${setting#*:}" "$BUILD/foreread" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")"
        expect "remedies" "$(grep -c -e '-> .*debug_io_direct' <<<"$output")" -eq "${setting#*:}"
        pg_stop
    done
}

@test "index scan: shared buffers hide half of the heap" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE" wide wide_shuffled
    perform
    even=$(awk -F '|' '$1 % 2 == 0 { printf "\"(%d,1)\",", $1 }' "$SCRATCH/answer")
    BEFORE="SELECT sum(id) FROM wide WHERE ctid = ANY ('{${even%,}}')" perform
    sed -i '/^[0-9]*[02468]|/d' "$SCRATCH/answer"
    expect_heap_prefetched wide 85 260
}

@test "index scan: a half-warm index gains on the leaves that are read" {
    prepare indexscan "Index Scan using wide_shuffled" \
        "SELECT $BLOCK, shuffled FROM wide WHERE shuffled BETWEEN 50000 AND 51800" wide wide_shuffled
    # A leaf holds 366 keys, so this brings every other one into shared buffers.
    BEFORE="SELECT sum(id) FROM wide WHERE shuffled IN (50300, 51032, 51764)" perform
    expect_heap_prefetched wide 35 100
}

@test "index and bitmap scans: an index in the OS cache over a cold heap" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE" wide
    BEFORE="SELECT pg_prewarm('wide_shuffled', 'read')" perform
    expect_heap_prefetched wide 85 130
    prepare bitmapscan "Bitmap Heap Scan" "$THIN" wide
    BEFORE="SELECT pg_prewarm('wide_bucket', 'read')" perform
    expect_heap_prefetched wide 75 200
}

@test "index scan: FOREREAD_POSTGRES=off leaves it alone" {
    prepare indexscan "Index Scan using wide_shuffled" \
        "SELECT $BLOCK, id FROM wide WHERE shuffled BETWEEN 50000 AND 50200" wide wide_shuffled
    perform FOREREAD_POSTGRES=off
    expect_heap_left_alone wide 10
}

@test "bitmap scan: a thin one is fetched, within the range" {
    prepare bitmapscan "Bitmap Heap Scan" "$THIN" wide wide_bucket
    perform
    expect_heap_prefetched wide 75 200
}

@test "bitmap scan: a range of unique keys over several leaves" {
    prepare bitmapscan "Bitmap Heap Scan" \
        "SELECT $BLOCK, id FROM wide WHERE shuffled BETWEEN 70100 AND 70800" wide wide_shuffled
    perform FOREREAD_OVERREAD=2
    expect_heap_prefetched wide 75 180
}

@test "bitmap scan: a list of point values" {
    prepare bitmapscan "Bitmap Heap Scan" \
        "SELECT $BLOCK, id FROM wide WHERE bucket IN ($(some 5 1999))" wide wide_bucket
    perform
    expect_heap_prefetched wide 65 300
}

@test "bitmap scan: dense and cyclic ones are fetched" {
    prepare bitmapscan "Bitmap Heap Scan" "$DENSE" wide wide_bucket
    perform
    expect_heap_prefetched wide 85 180
    prepare bitmapscan "Bitmap Heap Scan" \
        "SELECT $BLOCK, id FROM wide WHERE cyclic BETWEEN 20 AND 21" wide wide_cyclic
    perform
    expect_heap_prefetched wide 80 200
}

@test "a sequential scan is fetched" {
    prepare seqscan "Seq Scan" "SELECT $BLOCK, id FROM wide WHERE id % 5 = 0" wide
    perform
    expect_heap_prefetched wide 60 105
}

@test "it stays out of point lookups" {
    for kind in indexscan bitmapscan; do
        prepare $kind wide_word "SELECT $BLOCK, id FROM wide WHERE word = ANY (ARRAY(
            SELECT md5(n::text) FROM unnest(ARRAY[$(some 100 150000)]) n))" wide wide_word
        perform
        expect_heap_left_alone wide 100
    done
    prepare indexscan wide_shuffled "SELECT (SELECT $BLOCK FROM wide WHERE shuffled = n)
        FROM unnest(ARRAY[$(some 100 150000)]) n" wide wide_shuffled
    perform
    expect_heap_left_alone wide 10
}

@test "probes for ascending keys are followed along their leaf, beyond each one's own list" {
    prepare "indexscan nestloop" "using wide_shuffled" "SELECT block FROM generate_series(20000, 20600) n, LATERAL
        (SELECT $BLOCK AS block FROM wide WHERE shuffled BETWEEN 3 * n AND 3 * n + 2 OFFSET 0) s" wide wide_shuffled
    perform FOREREAD_OVERREAD=1
    expect_heap_prefetched wide 95 110
}

@test "it stays out of the heap in an index-only scan" {
    prepare "indexscan indexonlyscan" "Index Only Scan" \
        "SELECT sum(shuffled) FROM wide WHERE shuffled > 1000" wide wide_shuffled
    perform
    expect "hints for the heap" "$(count_hints "${FILES[wide]}")" -eq 0
}

@test "it stays out of the heap while vacuum reads the index" {
    prepare indexscan stale_shuffled "SELECT id FROM stale WHERE shuffled = 1" stale stale_shuffled
    evict_relations
    pg_start logged
    if (($(pg_major) >= 12)); then sql "VACUUM (INDEX_CLEANUP on) stale"; else sql "VACUUM stale"; fi
    sql "SELECT pg_prewarm('control', 'read')"
    pg_stop
    expect "hints for the control" "$(count_hints "$CONTROL")" -gt 0
    expect "bytes of the index read" "$(resident_bytes "${FILES[stale_shuffled]}")" -gt $((1 << 20))
    if (($(pg_major) < 18)); then
        expect "hints for the index" "$(count_hints "${FILES[stale_shuffled]}")" -gt 0
        expect "blocks of the heap hinted" $(($(hinted_bytes "${FILES[stale]}") / 8192)) -le 40
    else # the queue foretells its pass over the heap, and the workers' readahead may serve the index
        expect "pages of the heap hinted and not read" \
            "$(comm -23 <(hints "${FILES[stale]}" | pages_of) <(reads_of stale | pages_of) | wc -l)" -eq 0
    fi
}

@test "a LIMIT wastes little" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE ORDER BY shuffled LIMIT 20" \
        wide wide_shuffled
    perform
    expect_heap_prefetched wide 75 250
    prepare bitmapscan "Bitmap Heap Scan" "$THIN LIMIT 20" wide wide_bucket
    perform
    # A bitmap scan is trusted for four blocks ahead for each that it has read.
    expect_heap_prefetched wide 75 500
}

@test "a scan from the OS cache gets no hints" {
    prepare indexscan "Index Scan using wide_shuffled" "$RANGE" wide wide_shuffled
    perform
    heap=${FILES[wide]}
    FILES=()
    while_cached "$heap" perform
    expect hints "$(count_hints "$heap")" -eq 0
}

@test "answers are the same with PostgreSQL's own prefetching, in parallel and by each io_method" {
    variants=("effective_io_concurrency=16")
    variants+=("max_parallel_workers_per_gather=2 parallel_setup_cost=0 parallel_tuple_cost=0")
    if (($(pg_major) >= 18)); then
        pg_start
        methods=$(sql "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'io_method'")
        pg_stop
        for method in $methods; do
            variants+=("io_method=$method effective_io_concurrency=16")
        done
        expect variants ${#variants[@]} -ge 4
    fi
    for kind in indexscan bitmapscan; do
        prepare $kind wide_shuffled "$RANGE ORDER BY shuffled" wide wide_shuffled
        for PG_SETTINGS in "${variants[@]}"; do
            echo "$kind with $PG_SETTINGS"
            perform
            [[ $kind != indexscan || $PG_SETTINGS == *parallel* ]] ||
                expect_heap_prefetched wide 85 130
        done
        PG_SETTINGS=
    done
}
