#!/usr/bin/env bats
# The release build, by the real clock and on the machine's own disk. How much it hints there is not
# certain, so these ask only for the same output and at least one hint.
# shellcheck disable=SC2016,SC2030,SC2031 # perl expands these; some tests have files of their own

load helpers/common
load helpers/operator
load helpers/postgres
load hosts/scenario

setup_file() {
    use_real_clock
    make_operator_scratch
}

teardown() {
    pg_stop
}

@test "a stride, with a state file and without" {
    for state in '' "$STATE"; do
        scan FOREREAD_STATE="$state"
        expect hints "$(count_hints "$DATA")" -gt 0
    done
    figure '.totals | .waited_reads > 0 and .watch_seconds > 0 and .internal_faults == 0'
}

@test "an index scan" {
    local query=("SET enable_seqscan = off" "SET enable_bitmapscan = off"
        "SELECT sum(id) FROM shuffled WHERE key < 1000")
    pg_create
    pg_start
    sql "CREATE TABLE shuffled WITH (fillfactor = 10) AS
             SELECT id, id * 7919 % 60013 AS key FROM generate_series(1, 60000) id" \
        "CREATE INDEX ON shuffled (key)" "VACUUM (FREEZE) shuffled" "${query[@]}" >wanted
    heap=$(pg_file shuffled)
    pg_stop
    evict "$heap"
    STATE=$PGHOST/state
    pg_start shimmed_as_server_user FOREREAD_STATE="$STATE"
    # The planner reads what it needs first, and in a second a backend earns its full allowance.
    sql "${query[@]::2}" "EXPLAIN ${query[2]}" "SELECT pg_sleep(1)" "${query[2]}" | tail -n 1 | cmp - wanted
    pg_stop
    figure '.totals.hinted_bytes_by_pattern.index > 0'
}

@test "awkward hosts behave as they do without it" {
    local DATA=$HERE/blocks
    "$HOST" make_data "$DATA"
    for scenario in entry_points failing_calls threads_share_fd reads_in_handlers forks own_faults \
        smallest_stack strict_mode no_cycle_counter; do
        behaves $scenario
        cat "$BATS_TEST_TMPDIR"/{fadvise,io_uring,state}.err >>said
    done
    grep -q '^prefetched' said
}

@test "input that no hook saw does not make a slow cached read the device's latency" {
    # The number is looked up first. Perl's own modules may wait for the disk, and make the thread cold.
    local pread
    pread=$(perl -e 'require "syscall.ph"; print &SYS_pread64')
    local unseen_then_cached='open my $file, "<", shift or die;
        my $data = "x" x 1048576; syscall(shift, fileno $file, $data, length $data, 0) > 0 or die;
        select undef, undef, undef, 0.5; print sysread $file, $data, 8192'
    evict "$DATA"
    run -0 strace -qq -o /dev/null -P "$DATA" -e trace=read -e inject=read:delay_exit=100000 \
        env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" perl -e "$unseen_then_cached" "$DATA" "$pread"
    expect "bytes read" "$output" -eq "$BLOCK"
    figure '.totals.reads > 0 and .totals.hints == 0
        and all(.devices[]; .estimated_latency_seconds < 0.1)'
}
