#!/usr/bin/env bats
# The two back ends as strace sees them, their fallbacks, and hosts under seccomp.

load helpers/common
load hosts/scenario

RELEASE=$BUILD/libforeread.so
RING_CALLS=io_uring_setup,io_uring_enter,io_uring_register
# What read_on_and_leave and the end of a forking host need.
BARE_CALLS=read,pread64,write,exit_group
# What the shim calls as it takes up a file.
SHIM_CALLS=(fadvise64 getrusage fstat fstatfs fcntl lseek readlinkat)
FORKING_CALLS=$BARE_CALLS,clone,set_robust_list,wait4,close,openat,getdents64,newfstatat,brk
! is_musl || FORKING_CALLS+=,fork,lstat,open,fcntl,gettid,set_tid_address,rt_sigprocmask,mmap,munmap,writev,ioctl

# watched [STRACE-OPTION...] -- [NAME=VALUE...] SCENARIO: unlike `traced`, it sets no seccomp
# filter, which would keep the ring from being tried.
watched() {
    local options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    require strace || return
    strace -f -qq -y -o "$TRACE" -e trace="/fadvise,$RING_CALLS" "${options[@]}" \
        env LD_PRELOAD="$PRELOAD" "${@:2:$#-2}" "$HOST" "${!#}" "$DATA" \
        >/dev/null 2>"$BATS_TEST_TMPDIR/watched.err" && all_prefetched watched
}

# total NAME STATE
total() {
    "$BUILD/foreread" stats --json --state "$2" | jq --exit-status ".totals.$1"
}

# rebuild NAME [MAKE-ARGUMENT...]: the library in $SCRATCH/NAME, with another io_uring back end.
rebuild() {
    mkdir "$SCRATCH/$1"
    cp -a "$BUILD"/{common,policy,shim} "$SCRATCH/$1"
    rm "$SCRATCH/$1/shim/backend/uring.o"
    make -s -C "$ROOT" BUILD="$SCRATCH/$1" "${@:2}" "$SCRATCH/$1/tests/virtual/libforeread.so"
}

calls_of() {
    grep -c "$1(" "$TRACE" || true
}

# bats test_tags=glibc
@test "the library exports only hooks: names that libc defines too" {
    require nm
    libc=$(ldd "$RELEASE" | awk '$1 ~ /^libc\.so/ { print $3 }')
    names() { nm -D --defined-only "$1" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u; }
    exported=$(names "$RELEASE")
    grep -qx pread64 <<<"$exported"
    strangers=$(comm -23 - <(names "$libc") <<<"$exported")
    [[ -z $strangers ]] || fail "exported: $strangers"
}

# Another library can replace any function, and may hold its lock as it enters one of our hooks.
@test "the library needs only libc, and calls it only as it or a thread starts" {
    require readelf nm
    needed=$(readelf -d "$RELEASE" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
    grep -qE '^libc\.so' <<<"$needed"
    # Before glibc 2.34, libc came in several files.
    run -1 grep -vE '^(libc|libdl|libpthread)\.so|^ld-linux' <<<"$needed"
    local at_start='dlsym|dlerror|secure_getenv|getauxval|__register_atfork|pthread_atfork'
    local in_pthread_create='pthread_(attr_(init|getstacksize|destroy)|once|key_create|setspecific)'
    local variables='_*environ|program_invocation_short_name|__progname|stdout|stderr|__errno_location|__libc_single_threaded'
    local of_postgres='pgaio_my_backend|my_wait_event_info|io_(max_)?workers|GetCurrentStatementStartTimestamp'
    of_postgres+='|GetBackendTypeDesc|MyBackendType|IsUnderPostmaster|ParallelWorkerNumber|IsLogicalWorker|pgaio_uring_ops'
    of_postgres+='|PostmasterMain'
    local for_settings='GetConfigOption|MyProc|proc_exit_inprogress|InitializingParallelWorker'
    local in_a_scout='pgaio_(method|sync)_ops|pg_checksum_page|GetTopTransactionIdIfAny|TransactionXmin'
    in_a_scout+='|standard_ExecutorRun|ExecutorRun_hook|error_context_stack|CopyErrorData|FlushErrorState'
    in_a_scout+='|LWLockReleaseAll|ExecGetResultType|MakeSingleTupleTableSlot|ExecStoreAllNullTuple|TTSOpsVirtual'
    in_a_scout+='|RI_FKey_check_(ins|upd)'
    local compiler='__stack_chk_\w+|__cxa_finalize|__gmon_start__|_ITM_\w+|__(de)?register_frame_info'
    run -1 grep -vE " ($at_start|$in_pthread_create|$variables|$of_postgres|$for_settings|$in_a_scout|$compiler)(@.*)?\$" \
        <(nm -D --undefined-only "$RELEASE")
}

@test "by default fadvise carries the hints, and WILLNEED is the only advice" {
    watched -- plain_scan
    expect "hints" "$(count_hints "$DATA")" -gt 0
    expect "rings" "$(calls_of io_uring_setup)" -eq 0
    # The other call is the host's own eviction.
    expect "calls" "$(calls_of fadvise64)" -eq $(($(count_hints "$DATA") + 1))
    run -1 grep ' 0$' <(hints)
}

@test "with FOREREAD_BACKEND=io_uring one ring carries all the hints" {
    require_ring
    watched -- FOREREAD_BACKEND=io_uring plain_scan
    expect "rings" "$(calls_of io_uring_setup)" -eq 1
    expect "submissions" "$(calls_of io_uring_enter)" -gt 0
    expect "hints by fadvise" "$(count_hints)" -eq 0
}

@test "each child of a fork makes a ring of its own" {
    require_ring
    watched -- FOREREAD_BACKEND=io_uring forks
    expect "processes with a ring" \
        "$(awk '/io_uring_setup/ { print $1 }' "$TRACE" | sort -u | wc -l)" -eq 4
    expect "hints by fadvise" "$(count_hints)" -eq 0
}

@test "sixteen threads have rings, the rest use fadvise, and a dead thread's place is reused" {
    require_ring
    watched -- FOREREAD_BACKEND=io_uring many_threads
    expect "rings" "$(calls_of io_uring_setup)" -eq 17
    expect "threads that used fadvise" \
        "$(awk '/WILLNEED/ { print $1 }' "$TRACE" | sort -u | wc -l)" -eq 4
}

@test "a kernel that denies, lacks or is too old for the ring is asked once" {
    require_ring
    for error in EPERM ENOSYS EINVAL ENOMEM; do
        watched -e inject=io_uring_setup:error=$error -- FOREREAD_BACKEND=io_uring plain_scan
        expect "attempts under $error" "$(calls_of io_uring_setup)" -eq 1
        expect "hints under $error" "$(count_hints "$DATA")" -gt 0
    done
}

@test "a ring that fails in mid-scan gives way to fadvise" {
    require_ring
    local state=$BATS_TEST_TMPDIR/state
    watched -e inject=io_uring_enter:error=EBADF:when=2+ -- FOREREAD_BACKEND=io_uring \
        FOREREAD_STATE="$state" plain_scan
    expect "submissions" "$(calls_of io_uring_enter)" -eq 2
    expect "hints" "$(count_hints "$DATA")" -gt 0
    expect "hints that fell back" "$(total fallback_hints "$state")" -eq "$(count_hints)"
    "$BUILD/foreread" stats --state "$state" | grep "^Fell back $(count_hints) hints"
    "$BUILD/foreread" stats --prometheus --state "$state" | grep "^foreread_fallback_hints_total.* $(count_hints)\$"
    "$BUILD/foreread" doctor --state "$state" | grep 'hints went by fadvise'
}

@test "a process that may start no kernel worker falls back" {
    gains no_more_threads
    expect_not_said io_uring '^ring worker'
}

@test "the host's own ring and its worker limits are left alone" {
    require_ring
    holds own_ring
}

# bats test_tags=glibc
@test "with the newest liburing, the ring goes round many times and never falls back" {
    require_ring
    local headers=${NEWEST_LIBURING:-/var/tmp/foreread-liburing}/include state=$BATS_TEST_TMPDIR/state
    [[ -f $headers/liburing.h ]] || lacking "the newest liburing in NEWEST_LIBURING"
    rebuild newest CPPFLAGS="-I$headers"
    grep -q "$headers/liburing.h" "$SCRATCH/newest/shim/backend/uring.d"
    PRELOAD=$SCRATCH/newest/tests/virtual/libforeread.so watched -- FOREREAD_BACKEND=io_uring \
        FOREREAD_STATE="$state" entry_points
    expect "hints" "$(total hints "$state")" -gt 640
    expect "hints by fadvise" "$(count_hints)" -eq 0
    expect "hints that fell back" "$(total fallback_hints "$state")" -eq 0
}

# bats test_tags=glibc
@test "a build without liburing says so, and falls back" {
    run -0 rebuild bare LIBURING=
    expect "lines" "$(grep -c liburing <<<"$output")" -eq 1
    PRELOAD=$SCRATCH/bare/tests/virtual/libforeread.so watched -- FOREREAD_BACKEND=io_uring plain_scan
    expect "rings" "$(calls_of io_uring_setup)" -eq 0
}

@test "seccomp: a filter that denies, traps or kills for io_uring leaves fadvise working" {
    for action in deny trap kill; do
        gains mild_filter prctl allow $action $RING_CALLS
    done
}

@test "seccomp: a program started under a filter that kills for io_uring does not probe" {
    gains inherited_filter libseccomp allow kill $RING_CALLS
    expect_not_said io_uring '^ring worker'
}

@test "seccomp: the shim stands aside for a filter that it cannot read" {
    behaves mild_filter libseccomp allow kill fadvise64,$RING_CALLS
    for run in "${SHIMMED_RUNS[@]}"; do
        expect_said "$run" '^prefetched: before'
        expect_said "$run" '^missed: confined'
    done
}

@test "seccomp: a call of the shim's own that fails leaves errno alone" {
    require strace
    for call in "${SHIM_CALLS[@]}"; do
        gains harsh_filter unseen allow deny "$call"
        strace -qq -o "$TRACE" -e trace="$call" env LD_PRELOAD="$PRELOAD" \
            "$HOST" harsh_filter "$DATA" unseen allow deny "$call"
        expect "refused calls of $call" "$(grep -c EPERM "$TRACE")" -gt 0
    done
}

@test "seccomp: a filter kills or traps for one of the shim's calls" {
    ulimit -c 0
    for call in "${SHIM_CALLS[@]}"; do
        gains harsh_filter prctl allow kill "$call"
        # A filter that the shim cannot know of shows that it would have made the call.
        run -159 shimmed "$HOST" harsh_filter "$DATA" unseen allow kill "$call"
    done
    gains harsh_filter prctl allow trap fadvise64
}

@test "seccomp: a mild filter does not lift the stop for one that came unread before it" {
    gains two_filters libseccomp allow kill fadvise64 prctl allow deny io_uring_setup
}

# bats test_tags=glibc
@test "seccomp: a filter for all threads waits for one that is in the middle of its hints" {
    require strace
    strace -f -qq -o "$TRACE" -e trace=fadvise64 -e inject=fadvise64:delay_exit=3ms \
        env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$BATS_TEST_TMPDIR/state" \
        "$HOST" filter_on_all_threads "$DATA" all-threads allow kill fadvise64,getrusage
    expect "threads that gave hints" "$(awk '/WILLNEED/ { print $1 }' "$TRACE" | sort -u | wc -l)" -eq 2
}

@test "among threads, files are opened only by a helper that has a table of fds of its own" {
    require strace
    local state=$BATS_TEST_TMPDIR/state
    strace -f -qq -o "$TRACE" -e trace=openat,close_range,clone,clone3 -e status=successful \
        env LD_PRELOAD="$PRELOAD" FOREREAD_OVERREAD=16 FOREREAD_STATE="$state" "$HOST" lowest_fd "$DATA"
    expect "bytes warmed" "$(total hinted_bytes_by_pattern.warm "$state")" -gt 0
    # shellcheck disable=SC2016
    run -0 awk '/close_range/ { apart[$1] = 1 } /clone/ { threads = 1 }
        threads && /meminfo|cgroup|status/ { print apart[$1] ? "apart" : $0 }' "$TRACE"
    expect "openers" "$(sort -u <<<"$output")" = apart
}

@test "seccomp: the child of a vfork confines itself, and not its parent" {
    gains confined_vfork_child prctl kill allow $BARE_CALLS
    gains confined_vfork_child libseccomp kill allow $BARE_CALLS
}

@test "seccomp: the shim makes no call but those that it judges a filter by" {
    own=$(grep -o 'SYS_[a-z0-9_]*' "$ROOT/shim/guard/filter.c" | cut -c5- | paste -sd,)
    gains harsh_filter prctl kill allow "$own,$BARE_CALLS"
    gains filter_then_fork prctl kill allow "$own,$FORKING_CALLS"
}

@test "seccomp: a filter denies, or kills for, all that the host itself does not need" {
    for installer in prctl libseccomp; do
        for action in deny kill; do
            gains harsh_filter $installer $action allow $BARE_CALLS
        done
    done
}

@test "seccomp: fork handlers and destructors make no call under a deadly filter" {
    gains filter_then_fork prctl kill allow $FORKING_CALLS
}

@test "seccomp: strict mode" {
    gains strict_mode
}

@test "the host forbids itself the cycle counter" {
    gains no_cycle_counter
}
