#!/usr/bin/env bats
# Scans whose indexes are in shared buffers, on the server in $PG_BINDIR: no leaf is ever read.

load helpers/common
load helpers/postgres
load helpers/scans

setup_file() {
    require perl strace fincore jq
    (($(pg_major) >= 13)) || skip "the shapes are those of PostgreSQL 13 and later"
    pg_start_for_scans
    sql <<END
SELECT setseed(0.5) \gset
CREATE TABLE orders WITH (fillfactor = 10) TABLESPACE tables AS
    SELECT id, (random() * 1000)::int AS shop, (random() * 1e6)::int AS price,
        (random() * 300)::int AS coupon, point(random(), random()) AS spot,
        point(random(), random()) AS home, ARRAY[(random() * 500)::int] AS tags,
        hashint4(id / 8) % 40 AS batch
    FROM generate_series(1, 100000) id;
CREATE INDEX orders_shop ON orders (shop);
CREATE INDEX orders_price ON orders (price);
CREATE INDEX orders_coupon ON orders USING hash (coupon);
CREATE INDEX orders_spot ON orders USING gist (spot);
CREATE INDEX orders_home ON orders USING spgist (home);
CREATE INDEX orders_tags ON orders USING gin (tags);
CREATE INDEX orders_batch ON orders USING brin (batch) WITH (pages_per_range = 1);
ANALYZE orders;
END
    pg_stop
}

setup() {
    export BEFORE="SELECT pg_prewarm(indexrelid) FROM pg_index WHERE indrelid = 'orders'::regclass"
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
}

# fetched KIND NODE CLAUSES LEAST MOST [NAME=VALUE...]
fetched() {
    prepare "$1" "$2" "SELECT $BLOCK, id FROM orders WHERE $3" orders &&
        perform FOREREAD_OVERREAD=1 "${@:6}" && expect_heap_prefetched orders "$4" "$5"
}

# limited_scans ROWS: forty scans of a hundred rows, each cut short.
limited_scans() {
    prepare "indexscan nestloop" "using orders_shop" "SELECT block FROM generate_series(1, 40) n,
        LATERAL (SELECT $BLOCK AS block FROM orders WHERE shop = n * 20 LIMIT $1) s" orders && perform
}

@test "a table in key order is left to its offsets, though some rows have been updated" {
    pg_start
    sql "CREATE TABLE ledger TABLESPACE tables AS SELECT id, repeat('x', 500) AS pad FROM generate_series(1, 30000) id" \
        "CREATE INDEX ON ledger (id)" "UPDATE ledger SET pad = pad WHERE id % 20 = 7" "VACUUM (FREEZE) ledger"
    pg_stop
    prepare indexscan "using ledger_id_idx" "SELECT $BLOCK, length(pad) FROM ledger WHERE id > 1000" ledger
    BEFORE='' perform
    expect_heap_prefetched ledger 80 120
    # Each leaf's rows lie in some 25 blocks, so hints made from leaves would all be shorter.
    expect "percent of bytes in long hints" "$(hints "${FILES[ledger]}" |
        awk '{ all += $2; long += $2 * ($2 >= 131072) } END { print int(100 * long / all) }')" -ge 90
}

@test "B-tree, forward and backward, over several leaves" {
    fetched indexscan "Scan using orders_price" "price BETWEEN 5000 AND 15000" 95 100
    fetched indexscan "Scan Backward" "shop BETWEEN 500 AND 510 ORDER BY shop DESC" 95 100
}

@test "hash, GiST and SP-GiST" {
    fetched indexscan "using orders_coupon" "coupon = 7" 95 100
    fetched indexscan "using orders_spot" "spot <@ box '(0.3,0.3),(0.38,0.38)'" 85 100
    fetched indexscan "using orders_home" "home <@ box '(0.3,0.3),(0.38,0.38)'" 85 100
}

@test "bitmaps from GIN, BitmapAnd and BitmapOr" {
    fetched bitmapscan "on orders_tags" "tags && ARRAY[1, 2]" 95 100
    fetched bitmapscan BitmapAnd "shop < 50 AND price < 60000" 95 100
    fetched bitmapscan BitmapOr "shop = 5 OR coupon = 9" 95 100
}

@test "lossy bitmaps, from BRIN and for want of memory" {
    prepare bitmapscan "on orders_batch" "SELECT $BLOCK FROM orders WHERE batch = 39" orders
    perform FOREREAD_OVERREAD=1
    expect_heap_prefetched orders 90 100
    PG_SETTINGS=work_mem=64kB fetched bitmapscan "on orders_shop" "shop < 20" 95 100
}

@test "the shared bitmap of a parallel scan" {
    local parallel="max_parallel_workers_per_gather=2 parallel_setup_cost=0 parallel_tuple_cost=0
        min_parallel_table_scan_size=0 min_parallel_index_scan_size=0 cpu_tuple_cost=1"
    if (($(pg_major) >= 18)); then
        # Which of the three processes has to wait for the workers, and so is seen, is up to the scheduler.
        PG_SETTINGS=$parallel fetched bitmapscan "Parallel Bitmap Heap Scan" "shop < 8 ORDER BY id" 20 100
        parallel+=" io_method=sync effective_io_concurrency=0"
    fi
    PG_SETTINGS=$parallel fetched bitmapscan "Parallel Bitmap Heap Scan" "shop < 8 ORDER BY id" 90 100
}

@test "a bitmap is followed with and without I/O workers, and in a container" {
    (($(pg_major) < 18)) ||
        PG_SETTINGS="io_method=sync effective_io_concurrency=0" fetched bitmapscan "on orders_shop" "shop < 8" 95 100
    FILTER=$AS_IN_A_CONTAINER fetched bitmapscan "on orders_shop" "shop < 8" 95 100
}

@test "I/O workers give no hints, and a backend's queue foretells what ANALYZE will sample" {
    (($(pg_major) >= 18)) || skip "I/O workers came with PostgreSQL 18"
    prepare bitmapscan "on orders_shop" "SELECT $BLOCK FROM orders WHERE shop < 8" orders
    rm -f "$PGHOST/state"
    (($(pg_major) < 19)) || export PG_SETTINGS="io_min_workers=3 io_max_workers=3"
    pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state"
    evict_relations
    sql "$PLANNER" "$QUERY" >"$SCRATCH/answer.shimmed"
    evict_relations
    sql BEGIN "SET default_statistics_target = 1" "ANALYZE orders (id)" ROLLBACK
    local workers
    workers=$(sql "SELECT json_agg(pid) FROM pg_stat_activity WHERE backend_type = 'io worker'")
    pg_stop
    pg_start
    sql "$PLANNER" "$QUERY" | cmp - "$SCRATCH/answer.shimmed"
    "$BUILD/foreread" stats --state "$PGHOST/state" --json | jq --exit-status --argjson workers "$workers" '
        (.totals.hinted_bytes_by_pattern | .bitmap > 600 * 8192 and .queue > 100 * 8192)
        and .totals.waited_reads_by_reason.worker > 0
        and ([.processes[] | select(.pid | IN($workers[]))] | length == 3 and all(.hints == 0))'
}

# has_workers COMPARISON
has_workers() {
    is_true "SELECT count(*) $1 FROM pg_stat_activity WHERE backend_type = 'io worker'"
}

# The running server answers the prepared query rightly, and the table is fetched for it.
scans_cold() {
    sql "SELECT pg_buffercache_evict_relation('orders')" && evict_relations && : >"$TRACE" &&
        sql "$PLANNER" "$QUERY" | cmp - "$SCRATCH/answer" && expect_heap_prefetched orders 95 100
}

@test "a bitmap is followed while the pool of I/O workers grows, and after it has shrunk" {
    (($(pg_major) >= 19)) || skip "the pool has had a varying size since PostgreSQL 19"
    prepare bitmapscan "on orders_shop" "SELECT $BLOCK, id FROM orders WHERE shop < 8" orders
    pg_start
    sql "CREATE EXTENSION pg_buffercache" "$PLANNER" "$QUERY" >"$SCRATCH/answer"
    pg_stop
    rm -f "$PGHOST/state"
    PG_SETTINGS="io_min_workers=1 io_max_workers=4 io_worker_launch_interval=0" TEST_LOG=$TRACE \
        pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state" FOREREAD_OVERREAD=1
    scans_cold
    has_workers '> 1'
    sql "ALTER SYSTEM SET io_worker_idle_timeout = 0" "SELECT pg_reload_conf()"
    eventually has_workers '= 1'
    sql "ALTER SYSTEM RESET ALL"
    scans_cold
    pg_stop
    "$BUILD/foreread" stats --state "$PGHOST/state" --json | jq --exit-status '.totals.internal_faults == 0'
}

@test "an index-only scan gets no hints for the heap" {
    prepare "indexscan indexonlyscan" "Index Only Scan" \
        "SELECT sum(price) FROM orders WHERE price < 2000" orders
    perform
    expect "bytes read" "$(resident_bytes "${FILES[orders]}")" -gt $((100 * 8192))
    expect hints "$(count_hints "${FILES[orders]}")" -eq 0
}

@test "LIMIT 1 wastes nothing, and LIMIT 10 is learnt" {
    limited_scans 1
    expect hints "$(count_hints "${FILES[orders]}")" -eq 0
    limited_scans 10
    expect_heap_prefetched orders 80 100
}

@test "FOREREAD_POSTGRES=pages leaves them alone" {
    prepare indexscan "using orders_shop" "SELECT $BLOCK, id FROM orders WHERE shop = 7" orders
    perform FOREREAD_OVERREAD=1 FOREREAD_POSTGRES=pages
    expect_heap_left_alone orders 0
}

@test "stats counts what the lists gave, and doctor says whether they can be followed" {
    local state=$PGHOST/state
    fetched indexscan "using orders_shop" "shop = 7" 90 100 FOREREAD_POSTGRES=on
    for setting in on pages; do
        rm -f "$state"
        evict_relations
        pg_start shimmed_as_server_user FOREREAD_STATE="$state" FOREREAD_POSTGRES=$setting
        sql "$BEFORE" "$PLANNER" "$QUERY" >/dev/null
        "$BUILD/foreread" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")" >"$SCRATCH/$setting" ||
            true
        pg_stop
        "$BUILD/foreread" stats --state "$state" >>"$SCRATCH/$setting"
        "$BUILD/foreread" stats --state "$state" --json |
            jq --exit-status "(.totals.listed_bytes > 80 * 8192) == (\"$setting\" == \"on\")"
    done
    grep "^ok .*lists of rows can be followed" "$SCRATCH/on"
    grep "^Listed " "$SCRATCH/on"
    grep "lists of rows are not followed" "$SCRATCH/pages"
}
