#!/usr/bin/env bats
# The decoder against PostgreSQL's own pageinspect, on every page of real indexes.

load helpers/common
load helpers/postgres

setup_file() {
    make_scratch
    pg_create
    pg_start
    sql <<'END'
CREATE EXTENSION pageinspect;
CREATE TABLE sample AS
    SELECT n, n * 7919 % 200 AS few, CASE WHEN n % 3 > 0 THEN n % 2 END AS nullable,
           md5(n::text) AS word, repeat(md5((n % 500)::text), n % 40) AS phrase,
           point(n, n % 97) AS spot, ARRAY[n % 5, n] AS list
    FROM generate_series(1, 20000) n;
END
}

teardown_file() {
    pg_stop
    remove_scratch
}

# decode INDEX: a line "BLOCK|LEFT|RIGHT|ROWS" a leaf; k marks a new key and i a new item.
decode() {
    sql CHECKPOINT
    "$BUILD/tests/helpers/btree_dump" <"$(pg_file "$1")" >"$SCRATCH/decoded"
}

# The same from pageinspect. Before 13 it does not report dead items, so the line pointer is read.
inspect() {
    local tids="coalesce(tids, ARRAY[ctid])" dead=dead
    if (($(pg_major) < 13)); then
        tids="ARRAY[ctid]" dead="get_byte(get_raw_page('$1', block), 22 + 4 * itemoffset) & 1 = 1"
    fi
    sql <<END
SELECT blkno, btpo_prev, btpo_next, (
    SELECT string_agg(mark || 'i' || array_to_string($tids, ''), '' ORDER BY itemoffset)
    FROM (SELECT *, CASE WHEN (data, nulls) IS DISTINCT FROM (lag(data) OVER w, lag(nulls) OVER w)
                    THEN 'k' ELSE '' END AS mark
          FROM bt_page_items('$1', block)
          WHERE (itemoffset > 1 OR btpo_next = 0) AND NOT $dead
          WINDOW w AS (ORDER BY itemoffset)) marked)
FROM generate_series(1, (pg_relation_size('$1') / 8192)::int - 1) block, bt_page_stats('$1', block)
WHERE type = 'l' ORDER BY blkno
END
}

# The root; and for each item at any level, its child and the first eight bytes of its key. Only one
# column of these indexes is ever null, and where it is the first, it is the only one.
expect_same_keys() {
    local level=btpo_level
    (($(pg_major) >= 14)) || level=btpo
    sql >"$SCRATCH/keys" <<END
SELECT fastroot, fastlevel FROM bt_metap('$1');
SELECT blkno, $level, btpo_prev, btpo_next, CASE WHEN $level > 0 THEN (ctid::text::point)[0] ELSE 0 END,
    CASE WHEN nulls AND pg_get_indexdef('$1'::regclass, 1, true) = 'nullable' THEN ''
         ELSE rpad(replace(data, ' ', ''), 16, '0') END
FROM generate_series(1, (pg_relation_size('$1') / 8192)::int - 1) block, bt_page_stats('$1', block),
    LATERAL bt_page_items('$1', CASE WHEN type IN ('l', 'i', 'r') THEN block ELSE 1 END)
WHERE type IN ('l', 'i', 'r') AND (itemoffset > 1 OR btpo_next = 0) AND dead IS NOT true
ORDER BY blkno, itemoffset
END
    "$BUILD/tests/helpers/btree_keys_dump" <"$(pg_file "$1")" | diff "$SCRATCH/keys" - | head >&2
    ((PIPESTATUS[0] == 0 && PIPESTATUS[1] == 0))
}

expect_agreement() {
    decode "$1"
    inspect "$1" >"$SCRATCH/inspected"
    expect "leaves of $1" "$(wc -l <"$SCRATCH/inspected")" -gt 0
    cmp "$SCRATCH/inspected" "$SCRATCH/decoded"
    (($(pg_major) < 13)) || expect_same_keys "$1"
}

# count_pages INDEX CONDITION
count_pages() {
    sql "SELECT count(*) FROM generate_series(1, (pg_relation_size('$1') / 8192)::int - 1) block,
         bt_page_stats('$1', block) WHERE $2"
}

@test "unique integers, with meta and internal pages" {
    sql "CREATE UNIQUE INDEX by_n ON sample (n)"
    expect "upper pages" "$(count_pages by_n "type IN ('r', 'i')")" -gt 0
    expect_agreement by_n
}

@test "repeated keys and nulls, in posting lists from 13 on" {
    sql "CREATE INDEX by_few ON sample (few)" "CREATE INDEX by_nullable ON sample (nullable)"
    expect_agreement by_few
    (($(pg_major) < 13)) || grep -q ')(' "$SCRATCH/decoded"
    expect_agreement by_nullable
}

@test "text, long, descending, multi-column and INCLUDE keys" {
    for columns in "(word)" "(phrase)" "(few DESC, nullable, word)" "(few) INCLUDE (word)"; do
        sql "CREATE INDEX by_columns ON sample $columns"
        expect_agreement by_columns
        sql "DROP INDEX by_columns"
    done
}

@test "a root that is a leaf, full or emptied" {
    sql "CREATE TABLE tiny AS SELECT generate_series(1, 5) n" "CREATE INDEX tiny_n ON tiny (n)"
    expect_agreement tiny_n
    sql "DELETE FROM tiny" "VACUUM tiny"
    expect_agreement tiny_n
}

@test "split pages, dead items and deleted pages" {
    sql "CREATE TABLE churned (n int, filler int)" "CREATE INDEX churned_n ON churned (n)" \
        "INSERT INTO churned SELECT n * 7919 % 10007, n FROM generate_series(1, 30000) n" \
        "DELETE FROM churned WHERE n BETWEEN 2000 AND 6000" "VACUUM churned" \
        "DELETE FROM churned WHERE n % 3 = 0" \
        "SET enable_seqscan = off" "SET enable_bitmapscan = off" \
        "SELECT sum(filler) FROM churned WHERE n > 0"
    expect "deleted pages" "$(count_pages churned_n "type = 'd'")" -gt 0
    expect "pages with dead items" "$(count_pages churned_n "dead_items > 0")" -gt 0
    expect_agreement churned_n
}

@test "hash, GiST, SP-GiST, GIN, BRIN and heap pages are passed over" {
    for method in "hash (n)" "gist (spot)" "spgist (spot)" "gin (list)" "brin (n)"; do
        sql "CREATE INDEX other ON sample USING $method"
        decode other
        expect "leaves in $method" "$(wc -l <"$SCRATCH/decoded")" -eq 0
        sql "DROP INDEX other"
    done
    decode sample
    expect "leaves in the heap" "$(wc -l <"$SCRATCH/decoded")" -eq 0
}
