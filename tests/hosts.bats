#!/usr/bin/env bats
# The promises of docs/safety.md, each held against a host program of tests/hosts/.

load helpers/common
load hosts/scenario

NEIGHBOURS=$BUILD/tests/hosts/neighbours

@test "every read entry point keeps data, errno and offset, and is prefetched" {
    holds entry_points
}

@test "failing calls keep their result, errno and offset" {
    holds failing_calls
}

# bats test_tags=glibc
@test "fortified calls still abort on an overflow" {
    holds fortified_overflow
}

@test "a file is truncated in mid-scan" {
    holds truncation
}

@test "offsets near the top of off_t" {
    holds huge_offsets
}

# bats test_tags=threads
@test "threads share an fd and its offset" {
    holds threads_share_fd
}

# bats test_tags=threads
@test "a thread replaces an fd that others are reading" {
    holds threads_replace_fd
}

# bats test_tags=threads
@test "there are more threads than rings" {
    holds many_threads
}

# bats test_tags=threads
@test "cancellation acts in read, in no other hook, and leaves nothing held" {
    holds cancellation
}

# bats test_tags=threads
@test "a process forks while another thread is in a hook" {
    holds fork_among_threads
}

# bats test_tags=threads
@test "threads scan one index, while a process forks" {
    holds index_among_threads
}

@test "index pages at odd addresses, in pieces, or ending at unmapped memory" {
    holds index_in_odd_buffers
}

@test "no key of an index reaches the state file or stderr" {
    holds index_scan
    state=$BATS_TEST_TMPDIR/state
    play kept LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$state" -- index_scan
    grep -qaF "$DATA" "$state"
    run -1 grep -a SECRET "$state" "$BATS_TEST_TMPDIR"/*.err
}

@test "a thread has the smallest stack allowed, or 16 KiB and a handler that reads" {
    require_plain_build
    gains smallest_stack
}

@test "a hook needs at most 1 KiB of stack, and takes up to 8 KiB of a large one" {
    require_plain_build
    holds stack_use
    for run in "${SHIMMED_RUNS[@]}"; do
        for bound in 'a signal stack:1024' 'a large stack:8192'; do
            expect "bytes of ${bound%:*} in the $run run" \
                "$(sed -n "s/^bytes of ${bound%:*}: //p" "$BATS_TEST_TMPDIR/$run.err")" -le "${bound#*:}"
        done
    done
}

@test "the host's own faults, handlers and pending signals are as without the shim" {
    require_plain_build
    holds own_faults
}

@test "a host that overflows its stack dies of that very fault" {
    require_plain_build
    require strace
    # Prints the exit status, and the cause of each SIGSEGV.
    crash() {
        prlimit --core=0 --stack=1048576 strace -f -qq -o "$TRACE" -e trace=none -e signal=SEGV \
            env LD_PRELOAD="$1" "$HOST" overflow "$DATA" "$2" 2>"$BATS_TEST_TMPDIR/crash.err" || echo $?
        grep -oE 'si_code=\w+' "$TRACE" | uniq
    }
    local habit
    for habit in main thread handler former_stack; do
        crash '' $habit >"$BATS_TEST_TMPDIR/plain"
        grep -q SEGV_ "$BATS_TEST_TMPDIR/plain"
        crash "$PRELOAD" $habit | diff "$BATS_TEST_TMPDIR/plain" -
        expect_said crash '^prefetched'
    done
    # A handler that asks for a signal stack, in a host that has none, does not get to run.
    expect status "$(crash "$PRELOAD" stackless_handler | head -n 1)" = "$(crash '' stackless_handler | head -n 1)"
}

@test "the shim's signal stacks are hidden, reused, and leave a host's handler its room" {
    require_plain_build
    holds signal_stacks
}

@test "a buffer is unmapped as its read returns, or data is read over its own iovec" {
    require_plain_build
    holds buffers_taken_away
}

# bats test_tags=threads
@test "another thread always gets the lowest fd, keeps it, and lets go of its file at once" {
    FOREREAD_OVERREAD=16 gains lowest_fd
}

# bats test_tags=glibc
@test "so does one that libc has made unseen, beside the workers of a ring" {
    require_plain_build
    require_ring
    FOREREAD_OVERREAD=16 gains lowest_fd unseen
    # Only a helper, which has first taken a table of fds of its own, may look at free memory.
    TRACE_UNFILTERED=1 TRACE_CALLS=openat,close_range traced FOREREAD_OVERREAD=16 FOREREAD_BACKEND=io_uring \
        "$HOST" lowest_fd "$DATA" unseen >/dev/null 2>&1
    awk '/close_range/ { apart[$1] } /meminfo/ { looks++; shared += !($1 in apart) }
        END { exit !looks || shared }' "$TRACE"
}

@test "signal handlers read while a hook is running" {
    holds reads_in_handlers
}

@test "siglongjmp out of a hook leaves the fd prefetched" {
    holds jumps_out_of_hooks
}

@test "the host's waits are not interrupted and its signal mask is kept" {
    holds waits_and_masks
}

@test "fork: parent, child and grandchild are all prefetched" {
    holds forks
}

@test "vfork: the child reads and closes in its parent's memory" {
    holds vforks
}

@test "a raw clone runs no fork handler" {
    holds raw_clone
}

@test "posix_spawn and exec hand on the offset and no fd of ours" {
    holds spawn_and_exec
}

@test "hooks run before constructors, without an environment and during exit" {
    holds early_and_late
}

@test "a socket takes the number of an fd closed in any way" {
    holds fd_reuse
}

@test "dup2, dup3 and a raw dup3 put another file under an fd" {
    holds fd_replaced
}

@test "no fd stays in the host, and by default no thread" {
    holds footprint
    expect_said fadvise '^threads: 1$'
    expect_said state '^threads: 1$'
}

@test "POSIX locks stay held, as a second process sees" {
    holds posix_locks
}

@test "closing a file releases its flock at once" {
    holds close_lets_go
}

@test "the highest fd allowed" {
    holds highest_fd
}

@test "a full fd table" {
    holds full_fd_table
}

@test "tmpfs, O_DIRECT, /proc, devices, terminals and pipes get no hint" {
    require strace
    behaves pass_through
    expect_not_said io_uring '^ring worker'
    traced "$HOST" pass_through "$DATA"
    expect hints "$(count_hints)" -eq 0
}

@test "stdio streams keep their buffering and position" {
    holds_in_stdio stream_state
}

# bats test_tags=threads
@test "stdio streams keep their locking" {
    holds_in_stdio stream_locking
}

@test "cookie, memory and pipe streams see no extra call" {
    holds_in_stdio odd_streams
}

@test "a stream in memory is not taken for a file's" {
    holds memory_streams
}

@test "the state file is emptied or cut short in mid-scan" {
    for length in 0 100 65536; do
        holds state_cut_short $length
    done
}

@test "the state file is emptied under a host that handles, blocks or ignores SIGBUS" {
    for habit in handles blocks masks inherits; do
        gains state_cut_short 0 $habit
    done
    behaves faults_ignored
    expect_said state '^prefetched: before'
    expect_said state '^missed: ignoring'
}

# bats test_tags=glibc
@test "beside libfaketime, which holds its lock as it enters a hook, in either order" {
    require_plain_build
    faketime=$(cc -print-file-name=faketime/libfaketimeMT.so.1)
    [[ -f $faketime ]] || lacking libfaketime
    local -x FAKETIME_NO_CACHE=1 FAKETIME_TIMESTAMP_FILE=$BATS_TEST_TMPDIR/time
    echo +1d >"$FAKETIME_TIMESTAMP_FILE"
    for scenario in time_after_unseen_close time_after_pclose; do
        BEFORE=$faketime gains $scenario
        AFTER=$faketime gains $scenario
        play off LD_PRELOAD="$PRELOAD:$faketime" FOREREAD_MODE=off \
            FOREREAD_STATE="$BATS_TEST_TMPDIR/state" -- $scenario
        expect_said off '^missed'
    done
}

# bats test_tags=glibc
@test "beside jemalloc, in either order" {
    require_plain_build
    jemalloc=$(cc -print-file-name=libjemalloc.so.2)
    [[ -f $jemalloc ]] || lacking libjemalloc2
    AFTER=$jemalloc holds fork_among_threads
    BEFORE=$jemalloc holds entry_points
}

# bats test_tags=glibc
@test "beside AddressSanitizer, in either order" {
    require_plain_build
    asan=$(cc -print-file-name=libasan.so)
    [[ -f $asan ]] || lacking libasan
    ASAN_OPTIONS=detect_leaks=0 BEFORE=$asan holds entry_points
    ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0 AFTER=$asan holds entry_points
}

@test "another library that hooks pread sees each call once, in either order" {
    require_plain_build
    AFTER=$NEIGHBOURS/counter.so holds plain_scan
    BEFORE=$NEIGHBOURS/counter.so holds plain_scan
    grep -qx 'the other library saw 96 reads' "$BATS_TEST_TMPDIR/fadvise.out"
}

# bats test_tags=glibc
@test "hooks never allocate, and an allocator may read files" {
    require_plain_build
    BEFORE=$NEIGHBOURS/allocator.so holds threads_share_fd
}
