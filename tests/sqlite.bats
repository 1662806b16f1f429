#!/usr/bin/env bats
# SQLite files that were filled in random order, so that their pages lie all over.

load helpers/common

# fill DATABASE PAGE_BYTES ROWS
fill() {
    sqlite3 "$1" "PRAGMA page_size = $2; PRAGMA synchronous = off;
        CREATE TABLE events (id INTEGER PRIMARY KEY, amount, word, pad);
        CREATE INDEX events_word ON events (word);
        CREATE TABLE keyed (name TEXT PRIMARY KEY, pad) WITHOUT ROWID;
        INSERT INTO events SELECT value * 48271 * 48271 % 2147483647, 0, hex(sha3(value)), zeroblob(200)
            FROM generate_series(1, $3);
        INSERT INTO keyed SELECT substr(word, 1, 20), zeroblob(100) FROM events NOT INDEXED"
}

setup_file() {
    require sqlite3 perl strace fincore jq /usr/bin/python3
    make_scratch
    fill "$SCRATCH/usual.db" 4096 8000
}

teardown_file() {
    remove_scratch
}

setup() {
    DB=$SCRATCH/db
    cp "$SCRATCH/usual.db" "$DB"
}

teardown() {
    rm -f "$DB" "$DB"-*
}

# fetched TREES STATEMENT LEAST MOST [NAME=VALUE...]: the statement reads all of the trees so named.
fetched() {
    sqlite3 -separator ' ' "$DB" "SELECT pgoffset, pgsize FROM dbstat WHERE name REGEXP '^($1)$'" \
        >"$SCRATCH/needed"
    evict "$DB"
    same_output "${@:5}" sqlite3 -readonly "$DB" "$2" &&
        expect_prefetched "$DB" "$SCRATCH/needed" "$3" "$4"
}

copies() {
    grep -c 'preadv2(.*>, [0-9]\{2,\}, ' "$TRACE" || true
}

SCAN="SELECT id, length(pad) FROM events NOT INDEXED"

@test "tables, indexes and WITHOUT ROWID tables are fetched, either way" {
    for order in ASC DESC; do
        fetched events "$SCAN ORDER BY id $order" 95 102
        fetched events_word "SELECT word FROM events ORDER BY word $order" 90 102
        fetched keyed "SELECT name FROM keyed ORDER BY name $order" 90 102
    done
    expect "copies of interior pages" "$(copies)" -gt 0
}

@test "count(*), quick_check and .dump are fetched" {
    fetched keyed "SELECT count(*) FROM keyed" 90 102
    fetched '.*' "PRAGMA quick_check" 90 100
    fetched 'events|keyed' .dump 90 102
}

@test "VACUUM is fetched, and writes the same file" {
    cp "$DB" "$SCRATCH/vacuumed.db"
    sqlite3 "$SCRATCH/vacuumed.db" VACUUM
    evict "$DB"
    logged sqlite3 "$DB" VACUUM
    cmp "$DB" "$SCRATCH/vacuumed.db"
    expect "percent hinted" $((100 * $(hinted_bytes "$DB") / $(stat -c %s "$SCRATCH/usual.db"))) -ge 80
}

@test "the smallest and the largest pages are fetched" {
    rm "$DB"
    fill "$DB" 512 3000
    fetched events "$SCAN" 80 110
    rm "$DB"
    fill "$DB" 65536 40000
    fetched events "$SCAN" 80 110
}

# left_alone STATEMENT MOST_HINTS NAME=VALUE...: the library sees its waits, and copies no page.
left_alone() {
    local state=$BATS_TEST_TMPDIR/state
    rm -f "$state"
    evict "$DB"
    same_output FOREREAD_STATE="$state" "${@:3}" sqlite3 -readonly "$DB" "$1" &&
        "$BUILD/foreread" stats --state "$state" --json |
        jq --exit-status '.totals | .waited_reads > 20 and .hinted_bytes_by_pattern.sqlite == 0' &&
        expect copies "$(copies)" -eq 0 && expect hints "$(count_hints)" -le "$2"
}

@test "lookups get no hints" {
    left_alone "SELECT count(*) FROM generate_series(1, 60) CROSS JOIN events
        WHERE id = value * 53 * 48271 * 48271 % 2147483647" 0
}

@test "FOREREAD_SQLITE=off leaves a scan to offsets, and observe mode fetches nothing" {
    for value in off $' "No"\r'; do
        left_alone "SELECT name FROM keyed LIMIT 2000" 20 FOREREAD_SQLITE="$value"
    done
    left_alone "SELECT name FROM keyed LIMIT 2000" 0 FOREREAD_MODE=observe
}

@test "under a filter that kills for any call but its own and the listed ones, pages are still copied" {
    local listed own
    listed=$(grep -o 'SYS_[a-z0-9_]*' "$ROOT/shim/guard/filter.c" | cut -c5- | paste -sd,)
    strace -f -qq -o "$TRACE" env sqlite3 -readonly "$DB" "SELECT name FROM keyed" >/dev/null
    own=$(sed -En 's/^[0-9]+ +(\w+)\(.*/\1/p' "$TRACE" | sort -u | paste -sd,)
    FILTER="only $own,$listed,prlimit64,mprotect" fetched keyed "SELECT name FROM keyed" 90 102
    expect copies "$(copies)" -gt 0
}

@test "an error that passes does not stop the copying of pages" {
    # The first file of the two to be opened is the database.
    for fault in '-P /proc/thread-self/status -e inject=openat:error=EMFILE:when=2..4' \
        '-e inject=preadv2:error=ENOMEM:when=1..3'; do
        evict "$DB"
        # shellcheck disable=SC2086
        strace -qq -o "$TRACE" -e trace=openat,preadv2 -P "$DB" $fault \
            env LD_PRELOAD="$PRELOAD" sqlite3 -readonly "$DB" "$SCAN" >"$SCRATCH/answer"
        sqlite3 -readonly "$DB" "$SCAN" | cmp - "$SCRATCH/answer"
        expect "errors" "$(grep -c INJECTED "$TRACE")" -gt 0
        expect "pages copied" "$(grep -c 'preadv2(.* = 4096' "$TRACE")" -gt 0
    done
}

@test "stats names the pattern, and finds the hints used" {
    evict "$DB"
    shimmed FOREREAD_STATE="$SCRATCH/stats" sqlite3 "$DB" "$SCAN" >"$SCRATCH/rows"
    sqlite3 "$DB" "$SCAN" | cmp - "$SCRATCH/rows"
    "$BUILD/foreread" stats --state "$SCRATCH/stats" --json | jq --exit-status \
        '.totals.hinted_bytes_by_pattern.sqlite > 2000000 and .totals.used_bytes > 0.95 * .totals.hinted_bytes'
}

@test "a scan goes on where the write-ahead log has newer pages" {
    sqlite3 "$DB" "PRAGMA journal_mode = wal" ".dbconfig no_ckpt_on_close on" \
        "INSERT INTO events SELECT value * 7919 * 7919 % 2147483647, 0, '', zeroblob(3000)
            FROM generate_series(1, 60)"
    [[ -s $DB-wal ]]
    fetched events "$SCAN" 70 102
}

@test "a tree with a cycle and wild pointers gives the same error, for a bounded number of hints" {
    read -r top last < <(sqlite3 -separator ' ' "$DB" "SELECT min(pageno), max(pageno) FROM dbstat
        WHERE name = 'keyed' AND pagetype = 'internal'")
    perl -e 'open my $file, "+<", shift or die; my ($root, $last) = @ARGV;
        for ([$root, $root], [$last, 0xfffffff0]) {
            seek $file, ($$_[0] - 1) * 4096 + 8, 0; print $file pack "N", $$_[1] }' "$DB" "$top" "$last"
    evict "$DB"
    run logged sqlite3 "$DB" "SELECT name FROM keyed"
    shimmed_result="$status $output"
    run sqlite3 "$DB" "SELECT name FROM keyed"
    [[ $output == *malformed* && $shimmed_result == "$status $output" ]]
    expect hints "$(count_hints)" -gt 0
    expect "hints and copies" $(($(count_hints) + $(copies))) -lt 1000
}

# transfers SEED: each keeps the sum of the amounts at 0, and splits a page.
transfers() {
    echo "PRAGMA synchronous = off;"
    for n in $(seq "$1" $(($1 + 19))); do
        printf '%s;\n' "BEGIN IMMEDIATE" \
            "INSERT INTO events VALUES ($n * 9000001, $n, '', zeroblob(3000))" \
            "UPDATE events SET amount = amount - $n WHERE id = 48271 * 48271 % 2147483647" COMMIT
    done
}

# client shell|python [WRAPPER...]: runs the lines of standard input.
client() {
    if [[ $1 == shell ]]; then
        "${@:2}" sqlite3 -bail -cmd '.timeout 60000' "$DB"
    else
        "${@:2}" /usr/bin/python3 "$ROOT/tests/helpers/sqlite_client.py" "$DB"
    fi
}

@test "with two writers beside a scan, the results are right" {
    for setup in {shell,python}:{delete,wal}; do
        cp "$SCRATCH/usual.db" "$DB"
        sqlite3 "$DB" "PRAGMA journal_mode = ${setup#*:}"
        evict "$DB"
        writers=()
        for seed in 1 101; do
            transfers $seed | client "${setup%:*}" shimmed 3>&- &
            writers+=($!)
        done
        printf 'SELECT sum(amount) FROM events;\n%.0s' 1 2 3 | client "${setup%:*}" logged >"$SCRATCH/sums"
        for writer in "${writers[@]}"; do
            wait "$writer"
        done
        [[ $(<"$SCRATCH/sums") == $'0\n0\n0' ]]
        expect "hints in $setup" "$(count_hints "$DB")" -gt 100
        [[ $(sqlite3 "$DB" "PRAGMA integrity_check; SELECT count(*) FROM events") == $'ok\n8040' ]]
    done
}

@test "a scan takes the same locks, and still keeps two writers out after its copies" {
    for kind in shell python; do
        for wrapper in logged env; do
            evict "$DB"
            coproc client $kind $wrapper 3>&-
            reader=$COPROC_PID input=${COPROC[1]}
            printf '%s;\n' BEGIN "SELECT count(*) FROM keyed" >&"$input"
            read -r rows <&"${COPROC[0]}"
            expect rows "$rows" -eq 8000
            awk -v inode=":$(stat -c %i "$DB")$" '$6 ~ inode { print $2, $4, $7, $8 }' /proc/locks \
                >"$SCRATCH/locks.$wrapper"
            for statement in "DELETE FROM keyed" "BEGIN EXCLUSIVE"; do
                run -5 shimmed sqlite3 "$DB" "$statement"
            done
            exec {input}>&-
            wait "$reader"
        done
        expect copies "$(copies)" -gt 0
        grep READ "$SCRATCH/locks.env"
        cmp "$SCRATCH/locks.env" "$SCRATCH/locks.logged"
    done
}

@test "the decoder agrees with dbstat on every page, at each size" {
    for bytes in 512 1024 4096 32768 65536; do
        database=$SCRATCH/$bytes.db
        fill "$database" $bytes 3000
        seq -f 'CREATE TABLE filler_%.0f (a, b);' 40 | sqlite3 -cmd 'PRAGMA synchronous = off' "$database"
        sqlite3 "$database" "INSERT INTO filler_1 SELECT value, zeroblob(70000) FROM generate_series(1, 5)"
        sqlite3 "$database" "CREATE TEMP TABLE pages AS SELECT *, rtrim(rtrim(path, '/'), '0123456789abcdef')
                AS above FROM dbstat WHERE pagetype != 'overflow';
            CREATE INDEX temp.by_parent ON pages (name, above, path);
            SELECT pageno, pagetype, (SELECT group_concat(pageno) FROM (SELECT pageno FROM pages child
                WHERE child.name = page.name AND child.above = page.path ORDER BY child.path))
            FROM pages page ORDER BY pageno" >"$SCRATCH/witnessed"
        grep -q internal "$SCRATCH/witnessed"
        "$BUILD/tests/helpers/sqlite_dump" $bytes <"$database" | cmp - "$SCRATCH/witnessed"
    done
}
