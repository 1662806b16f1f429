#!/usr/bin/env bats
# Vector searches, on the server in $PG_BINDIR and the pgvector that is installed beside it.
#
# pgvector builds each index by chance, with no seed that a test can set, so the bounds are wide.

load helpers/common
load helpers/postgres
load helpers/scans

# The pages that were added to so small an IVFFlat index lie close, and all between them would be fetched.
NO_GAPS=FOREREAD_OVERREAD=1

# pgvector_is_at_least MINOR
pgvector_is_at_least() {
    ((PGVECTOR_MINOR >= $1))
}

setup_file() {
    require perl strace fincore jq
    [[ -f $("$PG_BINDIR/pg_config" --sharedir)/extension/vector.control ]] || lacking pgvector
    pg_start_for_scans
    sql <<END
CREATE EXTENSION vector;
SELECT setseed(0.5) \gset
CREATE TABLE samples AS
    SELECT id, (SELECT array_agg((random() - 0.5)::real) FROM generate_series(1, 384) WHERE id > 0) AS numbers
    FROM generate_series(1, 6010) id;
CREATE TABLE questions AS SELECT id - 6000 AS n, numbers FROM samples WHERE id > 6000;
DELETE FROM samples WHERE id > 6000;
CREATE TABLE passages TABLESPACE tables AS SELECT id, numbers::vector(384) AS embedding FROM samples;
CREATE INDEX graph ON passages USING hnsw (embedding vector_l2_ops) WITH (ef_construction = 32) TABLESPACE tables;
CREATE TABLE pictures TABLESPACE tables AS SELECT * FROM passages WHERE id <= 3000;
CREATE INDEX lists ON pictures USING ivfflat (embedding) WITH (lists = 30) TABLESPACE tables;
INSERT INTO pictures SELECT * FROM passages WHERE id > 3000;
VACUUM ANALYZE;
END
    PGVECTOR_MINOR=$(sql "SELECT split_part(extversion, '.', 2) FROM pg_extension WHERE extname = 'vector'")
    export PGVECTOR_MINOR
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
}

# nearest TABLE OPERATOR VALUE [CONDITION]: searches in one statement, three by default, with each row's distance.
# VALUE is made of the array `numbers`.
nearest() {
    echo "SELECT found.* FROM questions, LATERAL (SELECT $BLOCK, id, embedding $2 ($3) FROM $1
        WHERE ${4:-true} ORDER BY 3 LIMIT ${LIMIT:-10}) found WHERE n <= ${SEARCHES:-3}"
}

# search TABLE INDEX QUERY [NAME=VALUE...]: warming would fetch the whole of so small an index.
search() {
    prepare "indexscan nestloop" "using $2" "$3" "$1" "$2" && perform FOREREAD_WARM=off "${@:4}"
}

search_graph() {
    search passages graph "$(nearest passages '<->' numbers::vector)" "$@"
}

search_lists() {
    PG_SETTINGS="ivfflat.probes=6 ${PG_SETTINGS:-}" search pictures lists "$(nearest pictures '<->' numbers::vector)" "$@"
}

# expect_index_prefetched INDEX LEAST MOST: as expect_prefetched, for the pages that the server read.
expect_index_prefetched() {
    reads_of "$1" >"$SCRATCH/needed"
    expect_prefetched "${FILES[$1]}" "$SCRATCH/needed" "$2" "$3"
}

# search_other TYPE VALUE OPERATOR CLASS [OPTIONS]: builds a smaller index of another kind, and searches it.
search_other() {
    pg_start
    sql "SET client_min_messages = warning" "DROP TABLE IF EXISTS others" \
        "CREATE TABLE others TABLESPACE tables AS SELECT id, ($2)::$1 AS embedding FROM samples WHERE id <= ${ROWS:-2500}" \
        "CREATE INDEX other ON others USING hnsw (embedding $4) WITH (${5:-m = 12, ef_construction = 24})
         TABLESPACE tables" || return
    pg_stop
    search others other "$(nearest others "$3" "($2)::$1")" && expect_index_prefetched other 80 125
}

@test "HNSW: the neighbours of each step are fetched, and those of the next step before it begins" {
    search_graph
    expect_index_prefetched graph 92 115
    # Each search takes some 40 steps, and a guess needs a copy of its candidate's page.
    expect "copies of pages" "$(grep -c "^preadv2(.*<${FILES[graph]}>" "$TRACE")" -gt 100
}

@test "HNSW: the rows of the results are fetched, and a LIMIT is learnt" {
    SEARCHES=6 LIMIT=20 search_graph
    expect_heap_prefetched passages 70 150
}

@test "HNSW: a short search and a long one" {
    PG_SETTINGS=hnsw.ef_search=10 search_graph
    expect_index_prefetched graph 90 135
    # This reads the whole index, so its last steps have next to no neighbours left to fetch.
    PG_SETTINGS=hnsw.ef_search=1000 search_graph
    expect_index_prefetched graph 80 110
}

@test "HNSW: inner product with few neighbours, and cosine with many" {
    search_other "vector(384)" numbers '<#>' vector_ip_ops "m = 6, ef_construction = 16"
    ROWS=1200 search_other "vector(384)" numbers '<=>' vector_cosine_ops "m = 100, ef_construction = 200"
}

@test "HNSW: vectors so long that their neighbours are listed on another page" {
    ROWS=800 search_other "vector(2000)" "(numbers || numbers || numbers || numbers || numbers || numbers)[:2000]" \
        '<->' vector_l2_ops "m = 8, ef_construction = 16"
}

@test "HNSW: halfvec, sparsevec and bit, by their further distances" {
    pgvector_is_at_least 7 || skip "these came with pgvector 0.7"
    search_other "halfvec(768)" "numbers || numbers" '<+>' halfvec_l1_ops
    search_other "sparsevec(384)" "numbers::vector" '<=>' sparsevec_cosine_ops
    local bits="repeat(binary_quantize(numbers::vector)::text, 32)::varbit"
    search_other "bit(12288)" "$bits" '<~>' bit_hamming_ops
    search_other "bit(12288)" "$bits" '<%>' bit_jaccard_ops
}

@test "HNSW: an iterative scan with a filter, and the rows that it passes over" {
    pgvector_is_at_least 8 || skip "iterative scans came with pgvector 0.8"
    for order in strict_order relaxed_order; do
        PG_SETTINGS=hnsw.iterative_scan=$order \
            search passages graph "$(nearest passages '<->' numbers::vector 'id % 25 = 0')"
        expect rows "$(wc -l <"$SCRATCH/answer")" -eq 30
        expect_index_prefetched graph 80 110
        expect_index_prefetched passages 75 130
    done
}

@test "HNSW: inserts search the graph too" {
    prepare indexscan Insert "INSERT INTO passages SELECT -n, numbers FROM questions WHERE n > 7 RETURNING id" graph
    perform FOREREAD_WARM=off
    expect_index_prefetched graph 90 115
    pg_start
    sql "DELETE FROM passages WHERE id < 0"
}

@test "IVFFlat: the lists are fetched, with the pages that were added later, and so are the results" {
    SEARCHES=6 LIMIT=20 search_lists "$NO_GAPS"
    expect_index_prefetched lists 55 115
    expect_heap_prefetched pictures 70 150
}

@test "IVFFlat: an iterative scan with a filter" {
    pgvector_is_at_least 8 || skip "iterative scans came with pgvector 0.8"
    PG_SETTINGS="ivfflat.probes=4 ivfflat.iterative_scan=relaxed_order" \
        search pictures lists "$(nearest pictures '<->' numbers::vector 'id % 200 = 0')" "$NO_GAPS"
    expect rows "$(wc -l <"$SCRATCH/answer")" -eq 30
    expect_index_prefetched lists 55 115
}

@test "both are followed in a container" {
    FILTER=$AS_IN_A_CONTAINER search_graph
    expect_index_prefetched graph 92 115
    FILTER=$AS_IN_A_CONTAINER search_lists "$NO_GAPS"
    expect_index_prefetched lists 55 115
}

@test "FOREREAD_POSTGRES=pages and off leave the graph alone, and observe mode copies no page" {
    for setting in POSTGRES=pages POSTGRES=off; do
        # After a longer search with no hit, the sources would be dormant when the control is read.
        SEARCHES=1 PG_SETTINGS=hnsw.ef_search=1 search_graph "FOREREAD_$setting" FOREREAD_OVERREAD=1
        reads_of graph >"$SCRATCH/needed"
        expect_left_alone "${FILES[graph]}" "$SCRATCH/needed" 1
    done
    for searching in search_graph search_lists; do
        $searching FOREREAD_MODE=observe
        expect "reads" "$(grep -c ^pread64 "$TRACE")" -gt 500
        run -1 grep -E '^(fadvise64|preadv2)' "$TRACE"
    done
}

@test "stats names the pattern, and counts its hints as used" {
    prepare "indexscan nestloop" "using graph" "$(nearest passages '<->' numbers::vector)" passages graph
    rm -f "$PGHOST/state"
    pg_start shimmed_as_server_user FOREREAD_STATE="$PGHOST/state" FOREREAD_WARM=off
    evict_relations
    sql "$PLANNER" "$QUERY" >"$SCRATCH/answer.shimmed"
    pg_stop
    pg_start
    sql "$PLANNER" "$QUERY" | cmp - "$SCRATCH/answer.shimmed"
    "$BUILD/foreread" stats --state "$PGHOST/state" --json | jq --exit-status '.totals
        | .hinted_bytes_by_pattern.vector > 1000 * 8192 and .used_bytes > 0.85 * .hinted_bytes'
}
