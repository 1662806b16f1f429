#!/usr/bin/env bats
# The host scenarios under Valgrind, which sees a use of uninitialised memory where ASan does not.

load helpers/common
load hosts/scenario

# These need arguments, or what Valgrind does not offer: seccomp, a full table of fds, a cut file,
# the kernel's own answer to sigaltstack.
BEYOND_VALGRIND='make_data|scan_stdin|wild_stack|spawn_and_exec|full_fd_table|state_cut_short'
BEYOND_VALGRIND+='|signal_stacks|.*_filter|filter_.*|two_filters|confined_.*|strict_mode'
# These fault on purpose, which Valgrind reports in its own way.
BEYOND_VALGRIND+='|overflow|own_faults|faults_ignored|buffers_taken_away'

# checked SCENARIO [ARGUMENT...]: it ends as it does with no shim, and no error arises in the shim.
checked() {
    local log=$BATS_TEST_TMPDIR/$1.log state=$BATS_TEST_TMPDIR/$1.state
    timeout -s KILL 100 valgrind --quiet --fair-sched=yes --tool=none --log-fd=9 \
        "$HOST" "$1" "$DATA" "${@:2}" 9>/dev/null >"$BATS_TEST_TMPDIR/plain.out" 2>/dev/null </dev/null ||
        fail "$1 ended with status $? with no shim"
    LD_PRELOAD=$PRELOAD FOREREAD_STATE=$state timeout -s KILL 100 valgrind --quiet --fair-sched=yes \
        --fullpath-after="$ROOT/" --log-fd=9 "$HOST" "$1" "$DATA" "${@:2}" \
        9>>"$log" >"$BATS_TEST_TMPDIR/valgrind.out" 2>"$BATS_TEST_TMPDIR/valgrind.err" </dev/null ||
        fail "$1 ended with status $?: $(cat "$log" "$BATS_TEST_TMPDIR/valgrind.err")"
    diff -u "$BATS_TEST_TMPDIR/plain.out" "$BATS_TEST_TMPDIR/valgrind.out"
    ! grep -qE ' at 0x.*(\((shim|policy|include|common)/|libforeread)' "$log" || fail "$1: $(<"$log")"
}

@test "Valgrind finds no fault in the shim" {
    require valgrind
    local scenario scenarios=0 prefetched=0
    for scenario in $("$HOST" 2>&1 | sed -n 's/^  //p' | grep -vxE "$BEYOND_VALGRIND"); do
        checked "$scenario" 1
        scenarios=$((scenarios + 1))
        ! said valgrind '^prefetched' || prefetched=$((prefetched + 1))
    done
    expect "scenarios that were fetched for" $prefetched -gt $((scenarios / 2))
}
