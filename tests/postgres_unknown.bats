#!/usr/bin/env bats
# The server in $PG_BINDIR, made to look like one of a version or a layout that we do not know.

load helpers/common
load helpers/postgres
load helpers/scans

setup_file() {
    require perl strace fincore jq
    pg_start_for_scans
    export STATE=$PGHOST/state TEST_SCOUT_FREE=1
    local table
    for table in hot cold mapped looked_up; do
        echo "CREATE TABLE $table WITH (fillfactor = 10) TABLESPACE tables AS
            SELECT id, repeat('x', 600) AS pad FROM generate_series(1, 2000) id ORDER BY md5(id::text);
            CREATE INDEX ${table}_id ON $table (id) TABLESPACE tables;"
    done | sql
    sql "CREATE TABLE wanted AS SELECT abs(hashint4(n)) % 2000 + 1 AS key FROM generate_series(1, 40) n" \
        "VACUUM (FREEZE, ANALYZE)"
    COLD=$(pg_file cold)
    export COLD
    # A list, a cold leaf, a bitmap that I/O workers may read, a scout's work, and a bad setting.
    cat >"$SCRATCH/script" <<END
$(only indexscan)
SELECT pg_prewarm('hot_id');
SELECT sum(id), count(pad) FROM hot WHERE id <= 100;
SELECT sum(id), count(pad) FROM cold WHERE id <= 100;
SET enable_seqscan = on;
SELECT sum((SELECT length(pad) FROM looked_up WHERE id = key)) FROM wanted;
SET enable_seqscan = off; SET enable_indexscan = off; SET enable_bitmapscan = on;
SELECT sum(id), count(pad) FROM mapped WHERE id <= 100;
SET foreread.scout = perhaps;
SELECT pg_prewarm('control', 'read');
END
    sql <"$SCRATCH/script" >"$SCRATCH/answer"
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

teardown() {
    pg_stop
}

# call_itself TEXT: PG_BINDIR becomes that of a copy whose --version says this, in place of as many
# letters of "(PostgreSQL) 15.3". The server looks for its other files relative to its executable.
call_itself() {
    local root=$SCRATCH/copy$BATS_TEST_NUMBER folder
    for folder in "$PG_BINDIR" $("$PG_BINDIR/pg_config" --pkglibdir --sharedir); do
        mkdir -p "$root$folder"
        cp -rsn "$folder/." "$root$folder"
    done
    rm "$root$PG_BINDIR/postgres"
    TEXT=$1 perl -0777 -pe 's/postgres \K(?=\(PostgreSQL\) \d).{${\ length $ENV{TEXT}}}/$ENV{TEXT}/g' \
        "$PG_BINDIR/postgres" >"$root$PG_BINDIR/postgres"
    chmod -R a+rX "$root"
    chmod 755 "$root$PG_BINDIR/postgres"
    PG_BINDIR=$root$PG_BINDIR
    [[ $("$PG_BINDIR/postgres" --version) == "postgres $1"* ]]
}

# claim_sizes PAGE_BYTES SEGMENT_BLOCKS: the next server's control file has these at its first fork.
# It would refuse them, so they are written while it waits for its ident_file, which it reads after
# the control file. It then writes the true ones back itself.
claim_sizes() {
    local pipe=$PGHOST/pipe$BATS_TEST_NUMBER
    mkfifo -m 644 "$pipe"
    export PG_SETTINGS=ident_file=$pipe
    # shellcheck disable=SC2016 # the dollars are perl's
    timeout 60 perl -e 'my ($pipe, $path, @sizes) = @ARGV;
        open my $hold, ">", $pipe or die;
        open my $file, "+<", $path or die;
        sysread $file, my $data, 512;
        sysseek $file, index($data, pack "dLL", 1234567, 8192, 131072) + 8, 0;
        syswrite $file, pack "LL", @sizes' "$pipe" "$PGDATA/global/pg_control" "$@" 3>&- &
}

figure() {
    "$BUILD/foreread" stats --json --state "$STATE" | jq --raw-output --exit-status "$1"
}

# A wrapper for pg_start. strace's filter makes the library read memory through /proc/self/mem.
watched() {
    : >"$TRACE"
    strace -f -qq -y --seccomp-bpf -e signal=none -e trace=/fadvise,openat,process_vm_readv -o "$TRACE" \
        "${SERVER_USER[@]}" env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" FOREREAD_SCOUT=on \
        FOREREAD_OVERREAD=1 "${@:${#SERVER_USER[@]}+1}"
}

ask_doctor() {
    FINDINGS=$("$BUILD/foreread" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")")
    echo "$FINDINGS"
}

# The server runs the script on cold tables, answers as without the library, and ends in order.
works() {
    rm -f "$STATE"
    pg_start watched
    evict "$TABLES" "$CONTROL"
    sql <"$SCRATCH/script" >"$SCRATCH/answer.shimmed"
    cmp "$SCRATCH/answer" "$SCRATCH/answer.shimmed"
    ask_doctor
    pg_stop
    figure '.totals.internal_faults == 0'
    expect "hints from a cold leaf" "$(count_hints "$COLD")" -ge 80
    LOOKS=$(grep -cE '"/proc/self/mem"|process_vm_readv' "$TRACE" || true)
}

# stays_out CAUSE
stays_out() {
    works
    expect "looks into memory" "$LOOKS" -eq 0
    figure '.totals | .listed_bytes == 0 and .scouts == 0 and .hinted_bytes_by_pattern.queue == 0
        and .waited_reads_by_reason.worker == 0 and .waited_reads_by_reason.row_by_row == 0'
    run -1 grep perhaps "$PGHOST/log"
    [[ $FINDINGS == *"$1, so the library stays out of its memory"*"ignores foreread.mode"* ]]
    [[ $FINDINGS != *"can be followed"* && $FINDINGS != *"needed a scout"* ]]
    "$BUILD/foreread" stats --state "$STATE" | grep 'foreread.mode is ignored'
}

@test "as it is, the server is looked into, sends scouts and is asked for its settings" {
    (($(pg_major) >= 13)) || skip "this version is itself unknown"
    claim_sizes 8192 131072
    works
    expect "looks into memory" "$LOOKS" -gt 0
    figure '.totals | .listed_bytes > 0 and .scouts > 0'
    (($(pg_major) < 18)) || figure '.totals.waited_reads_by_reason.worker > 0'
    grep 'foreread.scout="perhaps"' "$PGHOST/log"
    [[ $FINDINGS == *"the library knows version $(pg_major)"* && $FINDINGS != *"stays out"* ]]
    expect "reads of the control file by the library" \
        "$(grep -c '"global/pg_control", O_RDONLY|O_CLOEXEC' "$TRACE")" -eq 1
}

@test "a newer version is left alone, but for its pages" {
    call_itself '(PostgreSQL) 20'
    stays_out 'PostgreSQL 20 is not a known version (13 to 19)'
    [[ $FINDINGS == *'Look for a newer foreread'* ]]
}

@test "so is an older one" {
    call_itself '(PostgreSQL) 12'
    stays_out 'PostgreSQL 12 is not a known version (13 to 19)'
    [[ $FINDINGS != *'newer foreread'* ]]
}

@test "so is a product that has a name of its own" {
    call_itself '(OtherSQLdb)'
    stays_out 'the server does not call itself PostgreSQL'
}

@test "so is a build with other pages" {
    (($(pg_major) >= 13)) || skip "this version is itself unknown"
    claim_sizes 16384 131072
    stays_out 'not built with pages of 8 kB and segments of 1 GB'
}

@test "with no state file, doctor learns of other segments from the library's memory" {
    (($(pg_major) >= 13)) || skip "this version is itself unknown"
    require_root
    claim_sizes 8192 262144
    pg_start shimmed
    ask_doctor
    [[ $FINDINGS == *'segments of 1 GB, so the library stays out'* ]]
}

@test "there, foreread off still stops all prefetching, and trial --scout says why it cannot run" {
    call_itself '(PostgreSQL) 20'
    rm -f "$STATE"
    pg_start watched
    run ! "$BUILD/foreread" trial --scout --for 10m --state "$STATE"
    [[ $output == *'a server that the library does not know'* ]]
    "$BUILD/foreread" off --state "$STATE"
    evict "$TABLES" "$CONTROL"
    sql <"$SCRATCH/script" >"$SCRATCH/answer.shimmed"
    pg_stop
    cmp "$SCRATCH/answer" "$SCRATCH/answer.shimmed"
    figure '.totals.reads > 300'
    expect hints "$(count_hints "$COLD")" -eq 0
}
